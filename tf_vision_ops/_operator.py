"""Calls the plugin's ops and differentiates them, to any order.

Each op `X` comes with `XGrad`, which takes the same inputs and attributes, then `grad`
and `wrt`, and returns the gradient of the input with index `wrt`. One op per gradient lets
graphs prune the unused ones. An operator with a joint gradient returns a list: one feature
input's gradient, or those of all coordinate inputs, if `wrt` is the index of the first.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tf_vision_ops._plugin import get_input_role, library
from tf_vision_ops._vectorization import register_vectorization
from tf_vision_ops.portable import _keras_export

Attrs = dict[str, Any]

PREFIX = "VisionOps>"
# Each operator, by the name of its forward op.
OPERATORS: dict[str, "Operator"] = {}


class InvalidArgumentError(tf.errors.InvalidArgumentError, ValueError):
    """Raised when a kernel rejects an eager call. Tracing raises a plain ValueError."""


def _decode_strings(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_decode_strings(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def _get_wrapper(op_name: str) -> Callable[..., tf.Tensor]:
    """Returns the function that `tf.load_op_library` generated for an op."""
    wrapper: Callable[..., tf.Tensor] = getattr(library, f"VisionOps_{op_name}")
    return wrapper


class Operator:
    """One op of the plugin, with its gradients registered.

    Args:
        name: The op's name after `VisionOps>`.
        stock_form: Computes the same values with stock ops, from the op's inputs and attributes.
        linear_part: Maps the attributes to those of the op's part that is linear in each
            feature input, or to None if the op is not linear with these attributes.
    """

    def __init__(
        self,
        name: str,
        stock_form: Callable[..., tf.Tensor],
        linear_part: Callable[[Attrs], Attrs | None] = lambda attrs: attrs,
    ) -> None:
        self.stock_form = stock_form
        self._linear_part = linear_part
        self._forward = _get_wrapper(name)
        self._backward = _get_wrapper(name + "Grad")
        definition = op_def_registry.get(PREFIX + name)
        (gradient_output,) = op_def_registry.get(f"{PREFIX}{name}Grad").output_arg
        self._has_joint_gradient = bool(gradient_output.type_list_attr)
        self._roles = {a.name: get_input_role(PREFIX + name, a.name) for a in definition.input_arg}
        # For each input, the attribute that gives its length if it is a list.
        self._length_attrs = {
            a.name: a.number_attr or a.type_list_attr for a in definition.input_arg
        }
        inferred = {a.type_attr for a in definition.input_arg} | set(self._length_attrs.values())
        self._attr_names = [attr.name for attr in definition.attr if attr.name not in inferred]
        tf.RegisterGradient(PREFIX + name)(self._differentiate_forward_op)
        tf.RegisterGradient(f"{PREFIX}{name}Grad")(self._differentiate_gradient_op)
        register_vectorization(PREFIX + name)
        register_vectorization(f"{PREFIX}{name}Grad")
        OPERATORS[PREFIX + name] = self

    def __call__(self, **arguments: Any) -> tf.Tensor:
        if _keras_export.is_exporting():
            return _keras_export.trace_stock_form(self.stock_form, self._forward, arguments)
        try:
            return self._forward(**arguments)
        except tf.errors.InvalidArgumentError as error:
            message = re.sub(r"^\{\{.*?\}\} | \[Op:.*", "", error.message, flags=re.DOTALL)
            raise InvalidArgumentError(None, None, message) from None

    def _read_op(self, op: tf.Operation) -> tuple[list[str], Attrs]:
        """Returns the name of each of a recorded op's forward inputs, and its attributes."""
        names = []
        for name, length in self._length_attrs.items():
            count = op.get_attr(length) if length else 1
            names += [name] * (count if isinstance(count, int) else len(count))
        return names, {name: _decode_strings(op.get_attr(name)) for name in self._attr_names}

    def _group_by_name(self, names: list[str], tensors: list[tf.Tensor]) -> dict[str, Any]:
        groups: dict[str, list[tf.Tensor]] = {name: [] for name in self._length_attrs}
        for name, tensor in zip(names, tensors, strict=True):
            groups[name].append(tensor)
        return {
            name: group if self._length_attrs[name] else group[0] for name, group in groups.items()
        }

    def get_arguments(self, op: tf.Operation, inputs: list[tf.Tensor]) -> dict[str, Any]:
        """Returns the stock form's keyword arguments for applying `op` to `inputs`."""
        names, attrs = self._read_op(op)
        return {**self._group_by_name(names, inputs), **attrs}

    def compute_stock_gradients(
        self, op: tf.Operation, tensors: list[tf.Tensor]
    ) -> list[tf.Tensor]:
        """Computes the results of the gradient op `op` for `tensors` with stock ops."""
        *inputs, grad = tensors
        sources = inputs[op.get_attr("wrt") :][: len(op.outputs)]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            output = self.stock_form(**self.get_arguments(op, inputs))
        gradients = tape.gradient(output, sources, grad, unconnected_gradients="zero")
        return list(map(tf.convert_to_tensor, gradients))

    def _get_differentiable_indices(self, op: tf.Operation, names: list[str]) -> list[int]:
        """Returns the indices of the inputs that have a gradient which the tape may use."""
        skipped = getattr(op, "skip_input_indices", None) or ()
        return [
            i
            for i, name in enumerate(names)
            if self._roles[name] in ("features", "coordinates")
            and (op.inputs[i].dtype.is_floating or op.inputs[i].dtype.is_complex)
            and i not in skipped
        ]

    def _compute_input_gradients(
        self,
        indices: list[int],
        names: list[str],
        inputs: list[tf.Tensor],
        attrs: Mapping[str, Any],
        grad: tf.Tensor,
    ) -> list[tf.Tensor | None]:
        arguments = {**self._group_by_name(names, inputs), **attrs, "grad": grad}
        arguments.pop("Toutput", None)  # It is the type of `grad`.
        coordinates = [i for i, name in enumerate(names) if self._roles[name] == "coordinates"]
        gradients: dict[int, tf.Tensor] = {}
        for index in indices:
            if not self._has_joint_gradient:
                dtype = inputs[index].dtype
                gradients[index] = self._backward(**arguments, wrt=index, Tgradient=dtype)
            elif index not in gradients:
                group = coordinates if index in coordinates else [index]
                dtypes = [inputs[i].dtype for i in group]
                results = self._backward(**arguments, wrt=group[0], Tgradient=dtypes)
                gradients.update(zip(group, results, strict=True))
        return [gradients.get(i) for i in range(len(inputs))]

    def _differentiate_forward_op(
        self, op: tf.Operation, grad: tf.Tensor
    ) -> list[tf.Tensor | None]:
        names, attrs = self._read_op(op)
        grad = tf.convert_to_tensor(grad)
        return self._compute_input_gradients(
            self._get_differentiable_indices(op, names), names, list(op.inputs), attrs, grad
        )

    def _differentiate_gradient_op(
        self, op: tf.Operation, *upstreams: tf.Tensor
    ) -> list[tf.Tensor | None]:
        """Differentiates <upstreams, XGrad(inputs, grad)> for the inputs and `grad`."""
        names, attrs = self._read_op(op)
        *inputs, grad = op.inputs
        upstreams = tuple(map(tf.convert_to_tensor, upstreams))
        wrt = op.get_attr("wrt")
        indices = self._get_differentiable_indices(op, names)
        needs_grad = len(inputs) not in (getattr(op, "skip_input_indices", None) or ())
        linear_attrs = self._linear_part(attrs) if self._roles[names[wrt]] == "features" else None

        if linear_attrs is not None:
            # The product equals <grad, X(inputs)> with the upstream in place of that input.
            for i, name in enumerate(names):
                if name == names[wrt]:
                    inputs[i] = upstreams[0] if i == wrt else tf.zeros_like(inputs[i])
            indices = [i for i in indices if names[i] != names[wrt]]
            return [
                *self._compute_input_gradients(indices, names, inputs, linear_attrs, grad),
                self._forward(**self._group_by_name(names, inputs), **linear_attrs)
                if needs_grad
                else None,
            ]

        # Copies, so that a tensor passed twice counts as two.
        copies = [tf.identity(x) for x in op.inputs]
        sources = {i: copies[i] for i in indices + [len(inputs)] * needs_grad}
        with tf.GradientTape() as outer:
            outer.watch(sources)
            first = self.compute_stock_gradients(op, copies)
        second = outer.gradient(first, sources, list(upstreams), unconnected_gradients="zero")
        return [
            tf.convert_to_tensor(second[i]) if i in second else None for i in range(len(copies))
        ]
