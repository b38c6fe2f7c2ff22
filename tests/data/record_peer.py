"""Runs the left column of one section of docs/migrating.md, and stores the outputs.

    python -m tests.data.record_peer SECTION

Each `run_*` function evaluates such an expression to an array, given the values of its variables.
"""

import functools
import sys
import tempfile

import numpy as np

from tests.integration import migration


def evaluate(expression, variables, convert, **modules):
    arrays = {k: convert(k, v) for k, v in variables.items() if isinstance(v, np.ndarray)}
    return eval(expression, {**variables, **arrays, **modules})


def run_tf_image(expression, variables, **modules):
    import tensorflow as tf

    return evaluate(expression, variables, lambda _, x: tf.constant(x), tf=tf, **modules).numpy()


def run_keras(expression, variables):
    import keras

    return run_tf_image(expression, variables, keras=keras)


def run_addons(expression, variables):
    import tensorflow_addons

    return run_tf_image(expression, variables, tfa=tensorflow_addons)


def run_pytorch(expression, variables, **modules):
    import torch

    return evaluate(
        expression, variables, lambda _, x: torch.tensor(x), F=torch.nn.functional, **modules
    ).numpy()


def run_torchvision(expression, variables):
    from torchvision import ops
    from torchvision.models.optical_flow import raft

    return run_pytorch(expression, variables, ops=ops, raft=raft)


def run_onnx(expression, variables):
    import onnxruntime
    from onnx import helper, numpy_helper

    def run_node(op_type, *inputs, **attributes):
        inputs = [numpy_helper.from_array(np.asarray(x), f"x{i}") for i, x in enumerate(inputs)]
        node = helper.make_node(op_type, [x.name for x in inputs], ["y"], **attributes)
        graph = helper.make_graph(
            [node], op_type, [], [helper.make_empty_tensor_value_info("y")], inputs
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})[0]

    nodes = {name: functools.partial(run_node, name) for name in ("GridSample", "AffineGrid")}
    return evaluate(expression, variables, lambda _, x: x, **nodes)


def run_mmcv(expression, variables):
    from mmcv import ops

    return run_pytorch(expression, variables, ops=ops)


def run_transformers(expression, variables):
    from transformers.models.deformable_detr import modeling_deformable_detr
    from transformers.models.rt_detr_v2 import modeling_rt_detr_v2

    modules = {"deformable_detr": modeling_deformable_detr, "rt_detr_v2": modeling_rt_detr_v2}
    return run_pytorch(expression, variables, **modules)


def run_sampler(expression, variables):
    import spatial_correlation_sampler

    return run_pytorch(expression, variables, **vars(spatial_correlation_sampler))


def run_mxnet(expression, variables):
    from mxnet import nd

    return evaluate(expression, variables, lambda _, x: nd.array(x), nd=nd).asnumpy()


def run_tvm(expression, variables):
    import tvm.topi.testing

    if ".testing." in expression:
        return evaluate(expression, variables, lambda _, x: x, topi=tvm.topi)
    inputs = {}

    def make_placeholder(name, x):
        return inputs.setdefault(name, tvm.te.placeholder(x.shape, x.dtype.name, name))

    output = evaluate(expression, variables, make_placeholder, topi=tvm.topi)
    buffers = [variables[name] for name in inputs] + [
        np.zeros(list(map(int, output.shape)), "float32")
    ]
    buffers = list(map(tvm.runtime.tensor, buffers))
    tvm.compile(tvm.te.create_prim_func([*inputs.values(), output]), "llvm")(*buffers)
    return buffers[-1].numpy()


def run_caffe(expression, variables):
    import caffe

    spec = caffe.NetSpec()

    def make_blob(name, x):
        spec[name] = caffe.layers.Input(shape={"dim": list(x.shape)})
        return spec[name]

    spec.output = evaluate(expression, variables, make_blob, L=caffe.layers)
    with tempfile.NamedTemporaryFile("w") as file:
        print(spec.to_proto(), file=file, flush=True)
        net = caffe.Net(file.name, caffe.TEST)
    return net.forward(**{name: variables[name] for name in net.inputs})["output"].copy()


def run_paddle(expression, variables):
    import paddle

    return evaluate(expression, variables, lambda _, x: paddle.to_tensor(x), paddle=paddle).numpy()


def run_fluid(expression, variables):
    from paddle import fluid

    with fluid.dygraph.guard():
        return evaluate(
            expression, variables, lambda _, x: fluid.dygraph.to_variable(x), fluid=fluid
        ).numpy()


PEER_RUNNERS = {
    "tf.image": run_tf_image,
    "Keras": run_keras,
    "Addons": run_addons,
    "torchvision": run_torchvision,
    "ONNX": run_onnx,
    "mmcv": run_mmcv,
    "transformers": run_transformers,
    "spatial-correlation-sampler": run_sampler,
    "MXNet": run_mxnet,
    "TVM": run_tvm,
    "Caffe": run_caffe,
    "PaddlePaddle": run_paddle,
    "PaddlePaddle Fluid": run_fluid,
}


def main(section):
    results = {
        f"{peer_call} #{i}": np.float32(PEER_RUNNERS[section](peer_call, variables))
        for peer_call, _ in migration.parse_rows()[section]
        for i, variables in enumerate(migration.generate_variables(section))
    }
    np.savez_compressed(str(migration.PEER_OUTPUT_DIRECTORY / f"{section}.npz"), **results)


if __name__ == "__main__":
    main(sys.argv[1])
