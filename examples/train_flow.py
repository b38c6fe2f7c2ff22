"""Trains a small coarse-to-fine optical flow network on images under synthetic motion."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import skimage
import tensorflow as tf
from keras import layers
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure

import tf_vision_ops as tvo

Array = np.ndarray[Any, Any]

TRAINING_IMAGES = [
    "astronaut",
    "brick",
    "camera",
    "coins",
    "grass",
    "immunohistochemistry",
    "rocket",
]
TEST_IMAGES = ["chelsea", "coffee"]
EPOCHS = 10
BATCH_SIZE = 8


def create_dataset(image_names: Sequence[str], size: int, seed: int) -> tf.data.Dataset:
    """Infinite batches of `((first, second), flow)`, with `first[p] = second[p + flow[p]]`."""

    def load_image(name: str) -> tf.Tensor:
        image = np.atleast_3d(getattr(skimage.data, name)()) / 255 * np.ones(3)
        return tf.image.resize(image, [320, 384], antialias=True)

    images = tf.stack([load_image(name) for name in image_names])
    grid = tf.stack(tf.meshgrid(*[tf.range(size, dtype=tf.float32)] * 2), 2)

    def create_batch(batch_seed: tf.Tensor) -> tuple[tuple[tf.Tensor, tf.Tensor], tf.Tensor]:
        seeds = iter(tf.unstack(tf.random.split([batch_seed, 0], 4)))

        def sample_uniform(shape: list[int], low: Any, high: Any) -> tf.Tensor:
            return tf.random.stateless_uniform(shape, next(seeds)) * (high - low) + low

        # A translation, plus a smooth deformation with control points about 32 pixels apart.
        deformation = sample_uniform([BATCH_SIZE, size // 32 + 1, size // 32 + 1, 2], -3, 3)
        translation = sample_uniform([BATCH_SIZE, 1, 1, 2], -7, 7)
        flow = translation + tf.image.resize(deformation, [size] * 2, "bicubic")
        coords = grid + sample_uniform([BATCH_SIZE, 1, 1, 2], 12, np.array([384, 320]) - size - 12)
        sources = tf.gather(
            images, tf.cast(sample_uniform([BATCH_SIZE], 0, len(image_names)), tf.int32)
        )
        return (tvo.resample(sources, coords + flow), tvo.resample(sources, coords)), flow

    return tf.data.Dataset.random(seed).map(create_batch).prefetch(2)


def build_model() -> keras.Model:
    """Takes two RGB frames from 0 to 1, of any size."""

    def convolve(x: Any, filters: int, stride: int = 1) -> Any:
        return layers.Conv2D(filters, 3, stride, "same", activation="leaky_relu")(x)

    frame = keras.Input((None, None, 3))
    x, pyramid = layers.Rescaling(4, -2)(frame), []
    for filters in (16, 24, 32):
        x = convolve(x, filters, 2)
        # Unit length makes the correlation a cosine, which is useful from the first step.
        pyramid.append(layers.UnitNormalization()(layers.Conv2D(filters, 3, padding="same")(x)))
    encoder = keras.Model(frame, pyramid[::-1], name="encoder")

    frames = [keras.Input((None, None, 3), name=name) for name in ("first", "second")]
    flow = None
    for a, b, filters in zip(*map(encoder, frames), (48, 32, 16), strict=True):
        if flow is not None:
            # Upsampling overshoots a level of odd size by one pixel.
            flow = tvo.layers.Crop(offsets=0)([flow, a])
            b = tvo.layers.Warp(padding="border")([b, flow])
        cost = tvo.layers.Correlation(max_displacement=2, normalize=False)([a, b])
        # Only the relative costs of the displacements matter.
        x = layers.LayerNormalization()(cost)
        x = x if flow is None else layers.Concatenate()([x, flow])
        residual = layers.Conv2D(2, 3, padding="same")(convolve(convolve(x, filters), filters))
        flow = residual if flow is None else flow + residual
        flow = layers.UpSampling2D(interpolation="bilinear")(flow * 2)
    return keras.Model(frames, tvo.layers.Crop(offsets=0)([flow, frames[0]]))


def end_point_error(true_flow: tf.Tensor, flow: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum((flow - true_flow) ** 2, -1) + 1e-6)


def flow_to_rgb(flow: Array) -> Array:
    """Hue is the direction, and saturation the magnitude."""
    dx, dy = np.moveaxis(flow, -1, 0)
    hue, saturation = np.arctan2(dy, dx) / (2 * np.pi) % 1, np.minimum(np.hypot(dx, dy) / 12, 1)
    rgb: Array = hsv_to_rgb(np.stack([hue, saturation, np.ones_like(hue)], -1))
    return rgb


def plot_flow(model: keras.Model, dataset: tf.data.Dataset, path: Path) -> None:
    (first, second), true_flow = next(dataset.as_numpy_iterator())
    columns = {
        "First frame": first,
        "Second frame": second,
        "Estimated flow": flow_to_rgb(model([first, second]).numpy()),
        "True flow": flow_to_rgb(true_flow),
    }
    figure = Figure((10, 8), layout="constrained")
    for column, (title, images) in zip(figure.subplots(3, 4).T, columns.items(), strict=True):
        column[0].set_title(title)
        for axes, image in zip(column, images, strict=False):
            axes.imshow(image.clip(0, 1))
            axes.set_axis_off()
    figure.savefig(path)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400, help=f"steps in each of {EPOCHS} epochs")
    parser.add_argument(
        "--output", type=Path, default=Path("out/flow"), help="the output directory"
    )
    options = parser.parse_args(argv)
    if options.steps < 1:
        parser.error(f"--steps must be at least 1, got {options.steps}")
    options.output.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)

    model = build_model()
    learning_rate = keras.optimizers.schedules.CosineDecay(3e-3, EPOCHS * options.steps)
    model.compile(keras.optimizers.Adam(learning_rate), end_point_error)
    training_data = create_dataset(TRAINING_IMAGES, 64, seed=1)
    model.fit(training_data, epochs=EPOCHS, steps_per_epoch=options.steps, shuffle=False, verbose=2)

    test_data = create_dataset(TEST_IMAGES, 128, seed=2).take(8).cache()
    error = model.evaluate(test_data, verbose=0)
    zero_flow_error = np.mean([end_point_error(flow, 0) for _, flow in test_data])
    print(f"End-point error on test images: {error:.2f} px; zero flow: {zero_flow_error:.2f} px")
    plot_flow(model, test_data, options.output / "flow.png")
    model.export(str(options.output / "saved_model"), verbose=False)
    print(f"Wrote {options.output / 'flow.png'} and {options.output / 'saved_model'}")


if __name__ == "__main__":
    main()
