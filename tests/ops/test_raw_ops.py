"""Ops whose inputs and attributes are inconsistent, as in a corrupted SavedModel."""

import functools

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.cases import for_each_operator
from tests.harness import run_forward_backward
from tf_vision_ops import _plugin

_VALUES_BY_TYPE = {
    "int": [0, -1, 1, 2, 17, 2**31, -(2**31), 2**63 - 1, -(2**63)],
    "string": ["", "nan", "-1", "1e400", "1e-320", "1e300", 'a" b', "channels_first"],
    "bool": [False, True],
    "type": [tf.half, tf.float32, tf.float64, tf.uint8, tf.bool, tf.int32, tf.int64],
}


def _mutate_tensor(tensor):
    shape = tensor.shape.as_list()
    shapes = [[], [0], shape[1:], [*shape, 1], [*shape, 0]]
    for axis, size in enumerate(shape):
        shapes += [
            [*shape[:axis], replacement, *shape[axis + 1 :]] for replacement in (0, 1, size + 1)
        ]
    return [
        *(tf.constant(np.resize(tensor.numpy(), replacement)) for replacement in shapes),
        *(tf.cast(tensor, dtype) for dtype in _VALUES_BY_TYPE["type"]),
        *(tf.cast(np.full(shape, value), tensor.dtype) for value in _VALUES_BY_TYPE["int"]),
    ]


def _get_shapes(results):
    return [result.shape for result in tf.nest.flatten(results)]


class _Node:
    """An op of a graph, as arguments for its generated wrapper, which skips the Python checks."""

    def __init__(self, op):
        self.wrapper = getattr(_plugin.library, op.type.replace(">", "_"))
        static_values = map(tf.get_static_value, op.inputs)
        inputs = [
            tf.ones(x.shape, x.dtype) if value is None else tf.constant(value)
            for x, value in zip(op.inputs, static_values, strict=True)
        ]
        self.arguments, self.mutations, inferred = {}, [], set()
        for argument in op.op_def.input_arg:
            name, length = argument.name, argument.number_attr or argument.type_list_attr
            inferred |= {length, argument.type_attr}
            if not length:
                self.arguments[name] = inputs.pop(0)
                self.mutations += [(name, x) for x in _mutate_tensor(self.arguments[name])]
                continue
            count = op.get_attr(length)
            group = [inputs.pop(0) for _ in range(count if isinstance(count, int) else len(count))]
            self.arguments[name] = group
            self.mutations += [(name, group[:-1]), (name, group * 2 or [tf.constant([1, 1])])]
            self.mutations += [
                (name, [*group[:-1], x]) for last in group[-1:] for x in _mutate_tensor(last)
            ]
        for attr in (attr for attr in op.op_def.attr if attr.name not in inferred):
            self.arguments[attr.name] = op.get_attr(attr.name)
            values = _VALUES_BY_TYPE[attr.type.removeprefix("list(").removesuffix(")")]
            if attr.type.startswith("list"):
                values = [[], *([x] * count for x in values for count in (1, 2, 3))]
            self.mutations += [(attr.name, value) for value in values]

    def run(self, mutations, compiler=None, spec=tf.TensorSpec.from_tensor):
        """Returns the shapes of the results, or None if the op raises an error."""
        arguments = self.arguments | dict(mutations)
        tensors = {k: v for k, v in arguments.items() if any(map(tf.is_tensor, tf.nest.flatten(v)))}
        try:
            if compiler is None:
                return _get_shapes(self.wrapper(**arguments))
            call = compiler(lambda xs: self.wrapper(**arguments | xs), autograph=False)
            call = call.get_concrete_function(tf.nest.map_structure(spec, tensors))
            return _get_shapes(call(tensors))
        except (tf.errors.OpError, TypeError, ValueError):
            return None

    def infer_shape(self, mutations):
        """As `run`, but from shape inference alone, with the tensors as constants."""
        with tf.Graph().as_default():
            arguments = tf.nest.map_structure(
                lambda x: tf.constant(x.numpy()) if tf.is_tensor(x) else x,
                self.arguments | dict(mutations),
            )
            try:
                return _get_shapes(self.wrapper(**arguments))
            except (TypeError, ValueError):
                return None


@functools.cache
def _trace_nodes(case):
    """Returns the forward node and each gradient's node."""
    function = tf.function(lambda *xs: run_forward_backward(case, xs), autograph=False)
    ops = function.get_concrete_function(*case.make_tensors()).graph.get_operations()
    return [_Node(op) for op in ops if op.type.startswith("VisionOps>")]


@for_each_operator
def test_each_mutation_gives_an_error_or_the_inferred_shape(case):
    for node in _trace_nodes(case):
        shapes = [node.run([mutation]) for mutation in node.mutations]
        assert shapes.count(None) > len(shapes) / 4
        for mutation, shape in zip(node.mutations, shapes, strict=True):
            inferred = node.infer_shape([mutation])
            assert shape is None or inferred == shape, mutation


@for_each_operator
@given(data=st.data())
def test_graphs_and_xla_reject_the_same_mutations_as_eager_calls(case, data):
    node = data.draw(st.sampled_from(_trace_nodes(case)))
    indices = data.draw(st.lists(st.integers(0, len(node.mutations) - 1), min_size=1, max_size=3))
    mutations = [node.mutations[i] for i in indices]
    expected = node.run(mutations)
    assert node.run(mutations, tf.function, lambda x: tf.TensorSpec(None, x.dtype)) == expected
    compiled = node.run(mutations, lambda f, **kwargs: tf.function(f, jit_compile=True, **kwargs))
    # XLA runs no call whose result is empty, and lowers `crop` to a slice without a call.
    assert compiled == expected or (
        expected is None and (0 in compiled[0] or case.operator == "crop")
    )
