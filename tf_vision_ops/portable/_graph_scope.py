"""Reads dtypes, shapes and constants from the protos of a saved graph."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import function_pb2, op_def_pb2
from tensorflow.core.framework.node_def_pb2 import NodeDef


def _count_tensors(argument: op_def_pb2.OpDef.ArgDef, node: NodeDef) -> int:
    """The number of tensors in an input or output of `node`."""
    if argument.type_list_attr:
        return len(node.attr[argument.type_list_attr].list.type)
    return node.attr[argument.number_attr].i if argument.number_attr else 1


def get_dtypes(argument: op_def_pb2.OpDef.ArgDef, node: NodeDef) -> list[tf.DType]:
    if argument.type_list_attr:
        return [tf.as_dtype(t) for t in node.attr[argument.type_list_attr].list.type]
    return [tf.as_dtype(node.attr[argument.type_attr].type)] * _count_tensors(argument, node)


def add_default_attrs(node: NodeDef, op_def: op_def_pb2.OpDef) -> NodeDef:
    """A copy of `node` with the attributes that saving omitted."""
    copy = NodeDef(name=node.name, op=node.op, attr=node.attr)
    for attr in op_def.attr:
        if attr.name not in copy.attr and attr.HasField("default_value"):
            copy.attr[attr.name].CopyFrom(attr.default_value)
    return copy


@dataclasses.dataclass
class GraphScope:
    """The top-level graph or one function, with the shapes that were saved with it."""

    nodes: dict[str, NodeDef]
    get_op_def: Callable[[str], op_def_pb2.OpDef | None]
    function: function_pb2.FunctionDef | None = None

    def get_shape(self, reference: str) -> tf.TensorShape:
        """`reference` is `node:index` at the top level, and `node:output:index` in a function."""
        name, *output_key = reference.split(":")
        index = int(output_key[-1]) if output_key else 0
        if self.function and not output_key:
            index = [argument.name for argument in self.function.signature.input_arg].index(name)
            saved_shapes = self.function.attr.get("_input_shapes")
        else:
            node = self.nodes[name]
            saved_shapes = node.attr.get("_output_shapes")
            if self.function:
                op_def = self.get_op_def(node.op)
                if op_def is None:
                    return tf.TensorShape(None)
                for output in op_def.output_arg:
                    if output.name == output_key[0]:
                        break
                    index += _count_tensors(output, add_default_attrs(node, op_def))
        shapes = saved_shapes.list.shape if saved_shapes else []
        return tf.TensorShape(shapes[index] if index < len(shapes) else None)

    def get_constant_sizes(self, reference: str) -> Any:
        """The value of a constant list of integers, and None for any other tensor."""
        node = self.nodes.get(reference.split(":")[0])
        if node is None or node.op != "Const" or self.get_shape(reference).rank not in (0, 1):
            return None
        value = tf.make_ndarray(node.attr["value"].tensor)
        return value if value.dtype.kind == "i" and value.size <= 8 else None

    def rename_output(self, old: str, new: str) -> None:
        if self.function is None:
            return
        for node in self.nodes.values():
            node.input[:] = [new if name == old else name for name in node.input]
        for key in [key for key, name in self.function.ret.items() if name == old]:
            self.function.ret[key] = new
