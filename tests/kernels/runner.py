"""Runs a problem on a compiled library of kernels."""

import itertools

import numpy as np

from build_support.kernel_library import Call


def _pad_array(array):
    """As XLA holds a tensor whose sizes depend on data."""
    return np.pad(array, [(0, 1)] * array.ndim, constant_values=99)


class Runner:
    """Computes in one configuration, but takes and returns `channels_last` without padding."""

    def __init__(
        self,
        library,
        problem,
        dtype="float64",
        *,
        channels_first=False,
        misalign=False,
        padded=False,
        **request_fields,
    ):
        self.library, self.problem, self.request_fields = library, problem, request_fields
        self.misalign, self.padded = misalign, padded
        self.channels_first = channels_first and problem.supports_channels_first
        layout = {"data_format": "channels_first"} if self.channels_first else {}
        self.options = problem.op_options | layout
        self.output_dtype = "float32" if dtype == "uint8" else dtype
        self.axes = [1 if x.role in ("features", "flow") else -1 for x in problem.inputs]
        self.inputs = [
            (name, self._to_layout(x.value, self.axes[i]), x.get_dtype(dtype))
            for name, indices in problem.name_inputs(range(len(problem.inputs))).items()
            for i in np.ravel(indices)
            for x in [problem.inputs[i]]
        ]

    def _to_layout(self, array, axis):
        return np.moveaxis(array, -1, axis) if self.channels_first else array

    def _make_call(self, inputs, wrt, transform=lambda x: x):
        buffers = [
            (name, self.library.upload(transform(array), dtype, self.misalign))
            for name, array, dtype in inputs
        ]
        return Call(self.library, self.problem.operator, buffers, self.options, wrt)

    def _compute_results(self, inputs, wrt, dtypes, axes):
        """`dtypes` and `axes` start with the first result's, and may continue past the last."""
        library, call = self.library, self._make_call(inputs, wrt)
        nans = [np.full(shape, np.nan) for shape in call.infer_result_shapes()]
        if self.padded:
            sizes = library.upload(np.concatenate([x.shape for _, x in call.operands]), "int32")
            results = [library.upload(_pad_array(x), dtypes[i]) for i, x in enumerate(nans)]
            shapes = library.upload(np.zeros(sum(x.ndim for x in nans)), "int32")
            call = self._make_call(inputs, wrt, _pad_array)
            call.launch(*results, shapes, sizes=sizes, **self.request_fields)
            slices = map(slice, library.download(shapes))
            arrays = [library.download(x)[tuple(itertools.islice(slices, x.rank))] for x in results]
        else:
            results = [library.upload(x, dtypes[i], self.misalign) for i, x in enumerate(nans)]
            call.launch(*results, **self.request_fields)
            arrays = list(map(library.download, results))
        if self.channels_first:
            return [np.moveaxis(array, axes[i], -1) for i, array in enumerate(arrays)]
        return arrays

    def run_forward(self):
        axis = self.problem.get_channel_axis()
        return self._compute_results(self.inputs, None, [self.output_dtype], [axis])[0]

    def run_training(self, upstream=1):
        """The output, then the gradient of each floating-point input."""
        output, gradients = self.run_forward(), {}
        upstream = np.broadcast_to(upstream, output.shape)
        upstream = self._to_layout(upstream, self.problem.get_channel_axis())
        inputs = [*self.inputs, ("grad", upstream, self.output_dtype)]
        dtypes = [dtype for _, _, dtype in self.inputs]
        for i, (name, _, dtype) in enumerate(self.inputs):
            if name in ("like", "kernel"):  # The op reads only their shapes.
                gradients[i] = np.zeros_like(self.problem.inputs[i].value, dtype)
            elif "float" in dtype and i not in gradients:
                results = self._compute_results(inputs, i, dtypes[i:], self.axes[i:])
                gradients.update(enumerate(results, i))
        return [output, *gradients.values()]
