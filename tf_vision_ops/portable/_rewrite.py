"""Replaces each plugin node of a graph by a call of a function of stock ops.

It only edits the protos, so the rest of the graph is unchanged and may contain ops that this
process has not registered.
"""

import functools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import attr_value_pb2, function_pb2, op_def_pb2
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf import meta_graph_pb2
from tensorflow.python.framework import op_def_registry

from tf_vision_ops._operator import OPERATORS, PREFIX
from tf_vision_ops.portable._addons import ADDONS_OPS
from tf_vision_ops.portable._graph_scope import GraphScope, add_default_attrs, get_dtypes
from tf_vision_ops.portable._mode import Mode


def _create_validated_op(
    node: NodeDef, specs: Sequence[tf.TensorSpec], constants: Sequence[Any]
) -> tf.Operation:
    """Creates `node` in a separate graph, where the plugin checks its attributes and shapes."""
    with tf.Graph().as_default() as graph:
        inputs = [
            tf.raw_ops.Placeholder(dtype=spec.dtype, shape=spec.shape)
            if constant is None
            else tf.constant(constant)
            for spec, constant in zip(specs, constants, strict=True)
        ]
        known_attrs = {attr.name for attr in op_def_registry.get(node.op).attr}
        attrs = {name: value for name, value in node.attr.items() if not name.startswith("_")}
        if unknown := attrs.keys() - known_attrs:
            raise ValueError(f"this version does not know its attribute {min(unknown)!r}")
        return graph.create_op(node.op, inputs, attrs=attrs)


def _trace_function(function: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> Any:
    def call(*tensors: tf.Tensor) -> Any:
        return function(*tensors)

    # TensorFlow numbers functions per process, and the model may hold part of an earlier copy.
    call.__name__ = f"portable_{uuid.uuid4().hex[:8]}"
    return tf.function(call, autograph=False).get_concrete_function(*specs)


def _trace_plugin_op(node: NodeDef, scope: GraphScope, mode: Mode) -> tuple[Any, Sequence[str]]:
    """The concrete function that is equivalent to `node`, and its outputs as `name:index`."""
    operator = OPERATORS.get(node.op.removesuffix("Grad"))
    if operator is None:
        raise ValueError("this version of tf_vision_ops does not have that op")
    op_def = op_def_registry.get(node.op)
    node_with_defaults = add_default_attrs(node, op_def)
    dtypes = [
        dtype for argument in op_def.input_arg for dtype in get_dtypes(argument, node_with_defaults)
    ]
    references = node.input[: len(dtypes)]
    specs = [tf.TensorSpec(scope.get_shape(r), t) for r, t in zip(references, dtypes, strict=True)]
    constants = [scope.get_constant_sizes(reference) for reference in references]
    op = _create_validated_op(node_with_defaults, specs, constants)

    def compute(*tensors: tf.Tensor) -> tf.Tensor | list[tf.Tensor]:
        inputs = [
            tensor if constant is None else tf.constant(constant)
            for tensor, constant in zip(tensors, constants, strict=True)
        ]
        if node.op.endswith("Grad"):
            return operator.compute_stock_gradients(op, inputs)
        return operator.stock_form(**operator.get_arguments(op, inputs), mode=mode)

    output_names = [f"{op_def.output_arg[0].name}:{i}" for i in range(len(op.outputs))]
    return _trace_function(compute, specs), output_names


def _trace_addons_op(node: NodeDef, scope: GraphScope) -> tuple[Any, Sequence[str]]:
    """Like `_trace_plugin_op`. The function holds plugin ops, which are replaced in turn."""
    op, dtype = ADDONS_OPS[node.op], tf.as_dtype(node.attr["T"].type)
    specs = [tf.TensorSpec(scope.get_shape(name), dtype) for name in node.input[: op.input_count]]
    output_names = [f"{name}:0" for name in op.gradient_names or ["output"]]
    return _trace_function(functools.partial(op.compute, node.attr), specs), output_names


def _replace_node(
    node: NodeDef, scope: GraphScope, mode: Mode
) -> Sequence[function_pb2.FunctionDef]:
    """Turns `node` into a call, and returns the functions that the call needs."""
    try:
        if node.op in ADDONS_OPS:
            function, output_names = _trace_addons_op(node, scope)
        else:
            function, output_names = _trace_plugin_op(node, scope, mode)
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot replace {node.op}, at node {node.name!r}: {error}") from error

    for i, name in enumerate(output_names):
        scope.rename_output(f"{node.name}:{name}", f"{node.name}:output:{i}")
    for name in [name for name in node.attr if not name.startswith("_")]:
        del node.attr[name]
    node.op = "PartitionedCall"
    node.attr["f"].func.name = function.function_def.signature.name
    for name, tensors in (("Tin", function.inputs), ("Tout", function.outputs)):
        dtypes = [tensor.dtype.as_datatype_enum for tensor in tensors]
        node.attr[name].list.CopyFrom(attr_value_pb2.AttrValue.ListValue(type=dtypes))

    with tf.Graph().as_default() as graph:
        function.add_to_graph(graph)
    function_defs = list(graph.as_graph_def(add_shapes=True).library.function)
    for new_node in (new_node for f in function_defs for new_node in f.node_def):
        # It names a custom gradient that exists only in this process.
        new_node.attr.pop("_gradient_op_type", None)
    return function_defs


def _is_stock_op(name: str) -> bool:
    """The registry also has the ops of loaded plugins, and `tf.raw_ops` lacks internal ones."""
    is_internal = name.startswith(("Xla", "_")) and op_def_registry.get(name) is not None
    return is_internal or hasattr(tf.raw_ops, name)


def rewrite(meta_graph: meta_graph_pb2.MetaGraphDef, mode: Mode) -> set[str]:
    """Rewrites `meta_graph` in place, and returns its remaining ops that stock TensorFlow lacks."""
    graph, op_list = meta_graph.graph_def, meta_graph.meta_info_def.stripped_op_list
    saved_op_defs = {op.name: op for op in op_list.op}

    def get_op_def(name: str) -> op_def_pb2.OpDef | None:
        return saved_op_defs.get(name) or op_def_registry.get(name)

    def get_scopes() -> list[GraphScope]:
        bodies = [(graph.node, None), *((f.node_def, f) for f in graph.library.function)]
        return [
            GraphScope({node.name: node for node in nodes}, get_op_def, f) for nodes, f in bodies
        ]

    for is_replaced in (ADDONS_OPS.__contains__, lambda op: op.startswith(PREFIX)):
        for scope in get_scopes():
            for node in scope.nodes.values():
                if is_replaced(node.op):
                    graph.library.function.extend(_replace_node(node, scope, mode))
    used_ops = {node.op for scope in get_scopes() for node in scope.nodes.values()}
    op_list.CopyFrom(op_def_pb2.OpList(op=filter(None, map(get_op_def, sorted(used_ops)))))
    functions = {function.signature.name for function in graph.library.function}
    return {name for name in used_ops - functions if not _is_stock_op(name)}
