"""What users write with stock TensorFlow ops, as a graph and under XLA."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import tensorflow as tf

from benchmarks.baselines import Baseline
from benchmarks.baselines.tensorflow_runner import compile_xla, prepare
from benchmarks.cases import Case


def correlation(a: tf.Tensor, b: tf.Tensor, max_displacement: int, stride2: int = 1) -> tf.Tensor:
    _, height, width, _ = a.shape
    b = tf.pad(b, [[0, 0], [max_displacement] * 2, [max_displacement] * 2, [0, 0]])
    shifts = range(0, 2 * max_displacement + 1, stride2)
    planes = [
        tf.reduce_mean(a * b[:, y : y + height, x : x + width], 3) for y in shifts for x in shifts
    ]
    return tf.stack(planes, 3)


def fast_xcor(a: tf.Tensor, b: tf.Tensor, delta: int) -> tf.Tensor:
    return tf.reshape(correlation(a, b, delta), [*a.shape[:3], 2 * delta + 1, -1])


def stereo_correlation(
    left: tf.Tensor, right: tf.Tensor, num_disparities: int, groups: int | None = None
) -> tf.Tensor:
    right = tf.pad(right, [[0, 0], [0, 0], [num_disparities, 0], [0, 0]])
    planes = []
    for start in range(num_disparities, 0, -1):
        products = left * right[:, :, start : start + left.shape[2]]
        if groups:
            products = tf.reshape(products, [*left.shape[:3], groups, -1])
        planes.append(tf.reduce_mean(products, -1))
    return tf.stack(planes, 1 if groups else 3)


def prroi_pool(features: tf.Tensor, boxes: tf.Tensor, _: tf.Tensor, output_size: int) -> tf.Tensor:
    """Relies on each image having equally many boxes, in order."""

    def compute_weights(low: tf.Tensor, high: tf.Tensor, size: int) -> tf.Tensor:
        edges = low + (high - low) * tf.linspace(0.0, 1.0, output_size + 1)[:, None]
        t = tf.clip_by_value(edges - tf.range(size, dtype=tf.float32), -1, 1)
        area = t - t * tf.abs(t) / 2
        return (area[:, :, 1:] - area[:, :, :-1]) * (output_size / (high - low))

    batch, height, width, channels = features.shape
    x1, y1, x2, y2 = tf.split(tf.reshape(boxes, [batch, -1, 1, 4]), 4, 3)
    rows = tf.einsum("nriy,nyxc->nrixc", compute_weights(y1, y2, height), features)
    bins = tf.einsum("nrjx,nrixc->nrijc", compute_weights(x1, x2, width), rows)
    return tf.reshape(bins, [-1, output_size, output_size, channels])


def crop_and_average(
    features: tf.Tensor, boxes: tf.Tensor, indices: tf.Tensor, output_size: int, sampling_ratio: int
) -> tf.Tensor:
    """RoIAlign, but for samples within a pixel of the border."""
    samples = output_size * sampling_ratio
    low, high = boxes[:, 1::-1] - 0.5, boxes[:, :1:-1] - 0.5
    inset = (high - low) / (2 * samples)
    last = tf.cast(features.shape[1:3], tf.float32) - 1
    corners = tf.concat([(low + inset) / last, (high - inset) / last], 1)
    crops = crop_and_resize(features, corners, indices, samples)
    return tf.nn.avg_pool2d(crops, sampling_ratio, sampling_ratio, "VALID")


def crop_and_resize(
    image: tf.Tensor, boxes: tf.Tensor, indices: tf.Tensor, crop_size: int
) -> tf.Tensor:
    return tf.image.crop_and_resize(image, boxes, indices, [crop_size] * 2)


def crop(x: tf.Tensor, shape: tuple[int, int], offsets: int) -> tf.Tensor:
    return tf.slice(x, [0, offsets, offsets, 0], [-1, *shape, -1])


def convolve(image: tf.Tensor, _: tf.Tensor, kernel: tf.Tensor, __: tf.Tensor) -> tf.Tensor:
    """A deformable convolution's product, without the offsets and mask."""
    return tf.nn.conv2d(image, kernel, 1, "SAME")


# Each form's name, and whether XLA can compile it.
_FORMS: dict[str, tuple[Callable[..., tf.Tensor], str, bool]] = {
    "correlation": (correlation, "TF slices", True),
    "fast_xcor": (fast_xcor, "TF slices", True),
    "stereo_correlation": (stereo_correlation, "TF slices", True),
    "prroi_pool": (prroi_pool, "TF einsum", True),
    "crop_and_resize": (crop_and_resize, "tf.image", False),
    "crop": (crop, "tf.slice", True),
}


def get_baselines(case: Case) -> Iterator[Baseline]:
    if case.operator == "roi_align" and "sampling_ratio" in case.options:
        function = functools.partial(crop_and_average, **case.options)
        yield Baseline(
            "TF crop and average", functools.partial(prepare, case, function), exact=False
        )
    if case.operator == "deform_conv2d":
        plain = dataclasses.replace(case, trained=("image", "kernel"))
        yield Baseline("tf.nn.conv2d", functools.partial(prepare, plain, convolve), exact=False)
    if case.operator in _FORMS:
        form, name, supports_xla = _FORMS[case.operator]
        run = functools.partial(prepare, case, functools.partial(form, **case.options))
        yield Baseline(name, run)
        if supports_xla:
            yield Baseline(f"{name}, XLA", functools.partial(run, compiler=compile_xla))
