"""Puts `deformable_attention` into KerasHub's D-FINE, and compares outputs, time and memory."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import skimage
import tensorflow as tf

import tf_vision_ops as tvo

OUTPUT_NAMES = ("last_hidden_state", "intermediate_logits", "intermediate_reference_points")


def attend(
    value: tf.Tensor,
    dynamic_spatial_shapes: tf.Tensor,
    locations: tf.Tensor,
    weights: tf.Tensor,
    point_counts: Sequence[int],
    level_areas: Sequence[int],
    spatial_shapes: Sequence[Sequence[int]],
    level_count: int,
    query_count: int,
    method: str,
) -> tf.Tensor:
    """Has the parameters of KerasHub's `multi_scale_deformable_attention_v2`."""
    return tvo.deformable_attention(
        value,
        locations,
        weights,
        spatial_shapes=spatial_shapes,
        points_per_level=point_counts,
        method="discrete" if method == "discrete" else "bilinear",
    )


def replace_attention(model: keras.Model) -> int:
    """Makes later traces of `model` call the plugin. Returns the number of changed layers."""
    layers = [x for x in model._flatten_layers() if hasattr(x, "ms_deformable_attn_core")]
    for layer in layers:
        layer.ms_deformable_attn_core = attend
    return len(layers)


def create_random_model(models: Any, image_size: int) -> keras.Model:
    """A D-FINE with three levels and three decoder layers. `models` is `keras_hub.models`."""
    stages = ["stage2", "stage3", "stage4"]
    trunk = models.HGNetV2Backbone(
        stem_channels=[3, 16, 16],
        stackwise_stage_filters=[
            [16, 16, 64, 1, 3, 3],
            [64, 32, 256, 1, 3, 3],
            [256, 64, 512, 2, 3, 5],
            [512, 128, 1024, 1, 3, 5],
        ],
        apply_downsample=[False, True, True, True],
        use_lightweight_conv_block=[False, False, True, True],
        depths=[1, 1, 2, 1],
        hidden_sizes=[64, 256, 512, 1024],
        embedding_size=16,
        use_learnable_affine_block=True,
        hidden_act="relu",
        out_features=stages,
    )
    return models.DFineBackbone(
        backbone=trunk,
        out_features=stages,
        anchor_image_size=(image_size, image_size),
        feat_strides=[8, 16, 32],
        num_feature_levels=3,
        encoder_in_channels=[256, 512, 1024],
        encoder_hidden_dim=256,
        encoder_ffn_dim=1024,
        encode_proj_layers=[2],
        num_encoder_layers=1,
        num_attention_heads=8,
        hidden_expansion=0.5,
        depth_multiplier=0.34,
        hidden_dim=256,
        decoder_in_channels=[256, 256, 256],
        decoder_ffn_dim=1024,
        decoder_attention_heads=8,
        decoder_n_points=[3, 6, 3],
        num_decoder_layers=3,
        num_queries=300,
        learn_initial_query=False,
        num_denoising=0,
        num_labels=80,
        eval_idx=-1,
        lqe_hidden_dim=64,
        num_lqe_layers=2,
    )


class Measurement(NamedTuple):
    results: list[tf.Tensor]
    milliseconds: float
    peak_megabytes: float


def measure(function: Callable[[tf.Tensor], Any], images: tf.Tensor, run_count: int) -> Measurement:
    """The median time, and the peak memory of tensors beyond those that existed before a call."""
    graph_function = tf.function(function, autograph=False)
    results = graph_function(images)
    device = "GPU:0" if tf.config.list_logical_devices("GPU") else "CPU:0"
    tf.config.experimental.reset_memory_stats(device)
    used_bytes = tf.config.experimental.get_memory_info(device)["current"]
    seconds = []
    for _ in range(run_count):
        start = time.perf_counter()
        graph_function(images)
        tf.test.experimental.sync_devices()
        seconds.append(time.perf_counter() - start)
    peak_bytes = tf.config.experimental.get_memory_info(device)["peak"] - used_bytes
    return Measurement(results, 1e3 * statistics.median(seconds), peak_bytes / 2**20)


def measure_model(model: keras.Model, images: tf.Tensor, run_count: int) -> dict[str, Measurement]:
    def predict(images: tf.Tensor) -> list[tf.Tensor]:
        outputs = model(images)
        return [outputs[name] for name in OUTPUT_NAMES]

    def compute_gradients(images: tf.Tensor) -> list[tf.Tensor]:
        """A stand-in loss needs no labels. Frozen batch statistics keep the model unchanged."""
        with tf.GradientTape() as tape:
            loss = tf.add_n([tf.reduce_mean(tf.sin(x)) for x in predict(images)])
        gradients = tape.gradient(loss, model.trainable_variables)
        return [tf.convert_to_tensor(x) for x in gradients if x is not None]

    return {
        "Inference": measure(predict, images, run_count),
        "Training step": measure(compute_gradients, images, run_count),
    }


def compute_relative_difference(actual: list[tf.Tensor], expected: list[tf.Tensor]) -> float:
    a, b = (np.concatenate([np.ravel(x) for x in tensors]) for tensors in (actual, expected))
    return float(np.abs(a - b).max() / np.abs(b).max())


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", help="such as dfine_small_coco; by default weights are random")
    parser.add_argument("--size", type=int, default=640, help="the image's side, without --preset")
    parser.add_argument("--runs", type=int, default=5, help="the number of timed calls")
    arguments = parser.parse_args(argv)
    # The model selects 300 queries among the pixels of its three levels.
    if arguments.size < 128 or arguments.size % 32:
        parser.error(f"--size must be a multiple of 32 from 128, got {arguments.size}")
    if arguments.runs < 1:
        parser.error(f"--runs must be at least 1, got {arguments.runs}")
    return arguments


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments(argv)
    # TensorFlow's default CPU allocator keeps no statistics. This must precede the first op.
    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
    try:
        from keras_hub import models
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error}. Install KerasHub with `pip install keras-hub`.") from None

    keras.utils.set_random_seed(0)
    if arguments.preset:
        model = models.DFineBackbone.from_preset(arguments.preset)
    else:
        model = create_random_model(models, arguments.size)
    images = tf.image.resize(skimage.data.astronaut()[None] / 255, model.anchor_image_size)

    before = measure_model(model, images, arguments.runs)
    print(f"Replaced the attention of {replace_attention(model)} layers.")
    after = measure_model(model, images, arguments.runs)
    for name, old, new in zip(before, before.values(), after.values(), strict=True):
        print(
            f"{name}: {old.milliseconds:.0f} ms -> {new.milliseconds:.0f} ms, "
            f"peak memory {old.peak_megabytes:.0f} MB -> {new.peak_megabytes:.0f} MB, "
            f"relative difference {compute_relative_difference(new.results, old.results):.8f}"
        )


if __name__ == "__main__":
    main()
