"""The D-FINE example. It needs a new process, because it selects TensorFlow's allocator."""

import importlib.util
import re
import sys

import keras
import pytest

from tests.paths import ROOT
from tests.processes import run_function


def save_tiny_preset(models, directory):
    pixels = keras.Input((None, None, 3))
    features = {"stage": keras.layers.Conv2D(16, 8, strides=8)(pixels)}
    model = models.DFineBackbone(
        backbone=keras.Model(pixels, features),
        out_features=["stage"],
        anchor_image_size=(64, 64),
        feat_strides=[8],
        encoder_in_channels=[16],
        decoder_in_channels=[16],
        encode_proj_layers=[0],
        decoder_n_points=[3],
        num_queries=10,
        hidden_expansion=0.5,
        depth_multiplier=0.34,
        learn_initial_query=False,
        num_denoising=0,
        eval_idx=-1,
        **dict.fromkeys(["hidden_dim", "encoder_hidden_dim", "lqe_hidden_dim"], 16),
        **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim"], 16),
        **dict.fromkeys(["num_attention_heads", "decoder_attention_heads", "num_labels"], 2),
        **dict.fromkeys(["num_encoder_layers", "num_decoder_layers", "num_lqe_layers"], 1),
        num_feature_levels=1,
    )
    # The initial weights sample exactly on pixels, where rounding selects either derivative.
    for variable in model.trainable_variables:
        variable.assign_add(keras.random.normal(variable.shape, stddev=0.02))
    model.save_to_preset(directory)


def run_example(preset_directory):
    sys.path.append(str(ROOT / "examples"))
    import d_fine
    from keras_hub import models

    assert d_fine.replace_attention(d_fine.create_random_model(models, 128)) == 3
    keras.utils.set_random_seed(0)
    save_tiny_preset(models, preset_directory)
    d_fine.main(["--preset", preset_directory, "--runs", "1"])


@pytest.mark.slow
@pytest.mark.cpu_only
@pytest.mark.skipif(not importlib.util.find_spec("keras_hub"), reason="KerasHub is not installed")
def test_outputs_and_gradients_stay_the_same(tmp_path):
    environment = {"TF_CPU_ALLOCATOR_USE_BFC": "true"}
    output = run_function(run_example, str(tmp_path), environment=environment)
    assert "Replaced the attention of 1 layers" in output
    differences = list(map(float, re.findall(r"MB, relative difference (\S+)", output)))
    assert len(differences) == 2
    # Exactly 0 would mean that the same ops ran twice.
    assert 0 < max(differences) < 1e-4
