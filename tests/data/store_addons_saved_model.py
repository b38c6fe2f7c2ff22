"""Saves a model with TensorFlow Addons' ops, and the outputs that Addons computes for it.

Run it in an environment from `benchmarks/requirements-addons.txt`:

    python tests/data/store_addons_saved_model.py tests/data/addons_saved_model
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa


def correlate(a, b, *options, data_format="channels_last"):
    return tfa.layers.CorrelationCost(*options, data_format)([a, b])


def serve(a, b, coords):
    nchw = [tf.transpose(x, [0, 3, 1, 2]) for x in (a, b)]
    half = [tf.cast(x, tf.float16) for x in (a, coords)]
    return {
        "channels_last": correlate(a, b, 1, 2, 1, 1, 2),
        "channels_first": correlate(*nchw, 3, 2, 1, 2, 3, data_format="channels_first"),
        "strided": correlate(a, b, 1, 1, 2, 1, 0),
        "resampled": tfa.image.resampler(a, coords),
        "resampled_half": tf.cast(tfa.image.resampler(*half), tf.float32),
    }


def differentiate(a, b, coords):
    with tf.GradientTape() as tape:
        tape.watch([a, b, coords])
        volume, samples = correlate(a, b, 1, 1, 1, 1, 1), tfa.image.resampler(a, coords)
        loss = tf.reduce_sum(volume**2) + tf.reduce_sum(samples**2)
    names = ("a_gradient", "b_gradient", "coords_gradient")
    return dict(zip(names, tape.gradient(loss, [a, b, coords]), strict=True))


def main(output_directory):
    # With more threads, Addons' gradient of CorrelationCost has a data race.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    rng = np.random.default_rng(0)
    inputs = {
        "a": rng.uniform(-1, 1, (2, 7, 9, 3)).astype(np.float32),
        "b": rng.uniform(-1, 1, (2, 7, 9, 3)).astype(np.float32),
        "coords": rng.uniform(-2, 9, (2, 4, 5, 2)).astype(np.float32),
    }
    specs = [tf.TensorSpec([None, *x.shape[1:]], name=name) for name, x in inputs.items()]
    module = tf.Module()
    module.serve = tf.function(serve, specs)
    module.differentiate = tf.function(differentiate, specs)
    tf.saved_model.save(module, str(output_directory / "saved_model"), module.serve)
    np.savez(output_directory / "inputs.npz", **inputs)
    outputs = {**module.serve(**inputs), **module.differentiate(**inputs)}
    np.savez(output_directory / "outputs.npz", **outputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
