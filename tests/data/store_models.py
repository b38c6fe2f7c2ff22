"""Writes models that use some operators' ops and layers, and what they compute, to a new directory.

    python -m tests.data.store_models tests/data/stored/VERSION OPERATOR...

They represent users' files, so never overwrite them. A release adds a directory for the operators
that are new or have new options.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tf_vision_ops as tvo
from tests.cases import LAYER_CASES
from tests.harness import run_forward_backward


def build_model(cases, groups):
    inputs, outputs = {}, {}
    for index, (case, tensors) in enumerate(zip(cases, groups, strict=True)):
        name = f"{case.operator}_{index}"
        first, *others = (
            keras.Input(x.shape[1:], dtype=x.dtype, name=f"{name}_input_{i}")
            for i, x in enumerate(tensors)
        )
        inputs |= {x.name: x for x in (first, *others)}
        scaled = keras.layers.PReLU("random_uniform", shared_axes=[1, 2])(first)
        outputs[name] = case.make_layer()(case.pack_inputs([scaled, *others]))
        # Layers, and calls of layers, that no case covers.
        if case.operator == "correlation":
            cost = tvo.layers.CorrelationCost(1, 2, 2, 2, 2, "channels_last")
            outputs[f"{name}_cost"] = cost([scaled, *others])
        if case.operator == "grid_sample":
            theta = keras.layers.Dense(6)(keras.layers.GlobalAveragePooling2D()(scaled))
            grid = tvo.layers.AffineGrid((4, 5))(keras.layers.Reshape((2, 3))(theta))
            outputs[f"{name}_affine"] = case.make_layer()([scaled, grid])
        if case.operator == "deform_conv2d":
            layer = tvo.layers.DeformableConv2D(4, 3, offset_groups=2, activation="tanh")
            outputs[f"{name}_predicted"] = layer(scaled)
            for variable in (layer.bias, layer.offset_kernel, layer.offset_bias):
                variable.assign(keras.random.normal(variable.shape, stddev=0.2))
    return keras.Model(inputs, outputs)


def main(output_directory, operators):
    output_directory.mkdir(parents=True)
    keras.utils.set_random_seed(0)
    cases = [case for case in LAYER_CASES if case.operator in operators]
    groups = [case.make_tensors() for case in cases]
    model = build_model(cases, groups)
    inputs = dict(zip(model.input, keras.tree.flatten(groups), strict=True))

    def serve(*tensors):
        """The outputs, and the gradients of their sum of squares under the prefix `slope_`."""

        def compute_loss(*xs):
            outputs = model(dict(zip(inputs, xs, strict=True)))
            return tf.add_n([tf.reduce_sum(y**2) for y in outputs.values()])

        names = [f"slope_{name}" for name, x in inputs.items() if x.dtype.is_floating]
        gradients = zip(names, run_forward_backward(compute_loss, tensors)[1:], strict=True)
        return {**model(dict(zip(inputs, tensors, strict=True))), **dict(gradients)}

    archive = keras.export.ExportArchive()
    archive.track(model)
    specs = [tf.TensorSpec.from_tensor(x, name) for name, x in inputs.items()]
    archive.add_endpoint("serve", serve, specs)
    archive.write_out(str(output_directory / "saved_model"), verbose=False)
    model.save(output_directory / "model.keras")
    np.savez_compressed(output_directory / "inputs.npz", **inputs)
    np.savez_compressed(output_directory / "outputs.npz", **serve(*inputs.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
