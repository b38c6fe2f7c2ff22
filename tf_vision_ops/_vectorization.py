"""Converts the plugin's ops for `tf.vectorized_map` and `tape.jacobian`."""

from typing import Any

import tensorflow as tf
from tensorflow.python.ops.parallel_for import pfor


def _convert_to_loop(pfor_input: Any) -> Any:
    """Runs the op once for each iteration of the vectorized loop.

    TensorFlow's fallback converter does the same, but without `maximum_iterations`, which XLA
    needs to size the tensor lists of the loop's gradient. `tf.map_fn` sets it.
    """
    stacked = {i: x.t for i, x in enumerate(pfor_input.inputs) if x.is_stacked}
    signature = [tf.TensorSpec(output.shape, output.dtype) for output in pfor_input.outputs]

    def run_iteration(slices: dict[int, tf.Tensor]) -> list[tf.Tensor]:
        inputs = [slices.get(i, x.t) for i, x in enumerate(pfor_input.inputs)]
        dtypes, attrs = [spec.dtype for spec in signature], pfor_input.op.node_def.attr
        return list(pfor._create_op(pfor_input.op_type, inputs, dtypes, attrs).outputs)

    return list(map(pfor.wrap, tf.map_fn(run_iteration, stacked, fn_output_signature=signature)))


def register_vectorization(op_type: str) -> None:
    pfor.RegisterPFor(op_type)(_convert_to_loop)
