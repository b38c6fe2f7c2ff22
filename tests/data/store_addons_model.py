"""Writes a Keras file with TensorFlow Addons' `CorrelationCost`, and its inputs and output.

make .venv-addons/peer.stamp
.venv-addons/bin/python tests/data/store_addons_model.py tests/data/addons_model
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa


def build_model():
    first, second = (tf.keras.Input((9, 11, 2), name=name) for name in ("first", "second"))
    encoder = tf.keras.layers.Conv2D(3, 3, activation="tanh")
    cost = tfa.layers.CorrelationCost(1, 4, 1, 2, 4, "channels_last")
    volume = cost([encoder(first), encoder(second)])
    return tf.keras.Model([first, second], tf.keras.layers.Conv2D(2, 1)(volume))


def main(output_directory):
    output_directory.mkdir(parents=True, exist_ok=True)
    tf.keras.utils.set_random_seed(0)
    model = build_model()
    first, second = np.random.default_rng(0).normal(size=(2, 1, 9, 11, 2)).astype(np.float32)
    model.save(output_directory / "model.h5")
    output = model([first, second]).numpy()
    np.savez_compressed(output_directory / "values.npz", first=first, second=second, output=output)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
