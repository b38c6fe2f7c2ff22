"""Cost volumes from matrix products over tiles, or from shifted slices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_vision_ops.portable._interpolation import clamp, keep_where
from tf_vision_ops.portable._layout import (
    Size,
    create_range,
    from_compute_format,
    get_sizes,
    prevent_folding,
    to_compute_format,
)
from tf_vision_ops.portable._mode import DIFFERENTIATION, Mode

# Up to this many displacements, slices are faster than tiles, which compute unused products.
_MAX_SLICED_DISPLACEMENTS = 9


class _Axis(NamedTuple):
    """Output i compares the `kernel` pixels from `origin + i * stride` on."""

    output_size: Size
    origin: int
    stride: int
    kernel: int
    displacements: range

    @property
    def length(self) -> Size:
        return (self.output_size - 1) * self.stride + self.kernel

    @property
    def margin(self) -> int:
        """The zero padding that keeps every slice in bounds."""
        return max(map(abs, self.displacements)) + abs(self.origin) + self.kernel + self.stride

    def get_slice(self, displacement: int) -> slice:
        start = self.margin + self.origin + displacement
        return slice(start, start + self.length)

    def get_tap_slices(self) -> list[slice]:
        span = self.length - self.kernel + 1
        return [slice(u, u + span, self.stride) for u in range(self.kernel)]


class _Tiles:
    """Splits an axis into tiles of `side` pixels, which are spaced like the displacements.

    The pixels that a tile is compared with form a patch of `patch_side` pixels with that spacing.
    """

    def __init__(self, axis: _Axis, size: Size, side: int) -> None:
        shifts, step = axis.displacements, abs(axis.displacements.step)
        self.side = side if len(shifts) > 1 else 1
        self.patch_side = self.side + len(shifts) - 1
        block = self.side * step
        # Each block of pixels holds `step` interleaved tiles.
        self.count = (axis.length + block - 1) // block * step
        tile = create_range(self.count, tf.int32, [-1, 1])
        start = axis.origin + tile // step * block + tile % step

        def get_pixel_indices(first: tf.Tensor, length: int) -> tf.Tensor:
            pixel = first + step * tf.range(length)
            return tf.where((pixel >= 0) & (pixel < size), pixel, size)

        # `[count, side]` and `[count, patch_side]`. Index `size` is the zero padding.
        self.tile_pixels = get_pixel_indices(start, self.side)
        self.patch_pixels = get_pixel_indices(start + min(shifts), self.patch_side)
        # `[side, displacements]`: each comparison's index in the patch.
        steps = [(shift - min(shifts)) // step for shift in shifts]
        self.band = create_range(self.side, tf.int32, [-1, 1]) + steps
        # `[length]`: each pixel's tile, and its offset in the tile.
        pixel = tf.range(axis.length)
        self.tile, self.offset = pixel // block * step + pixel % step, pixel % block // step


def _compute_flat_indices(rows: tf.Tensor, columns: tf.Tensor, width: Size) -> tf.Tensor:
    """From `[p, i]` and `[q, j]`, the flat indices `[p, q, i, j]` in rows of `width`."""
    return tf.expand_dims(tf.expand_dims(rows, 1), 3) * width + tf.expand_dims(columns, 1)


def _correlate_tiles(a: tf.Tensor, b: tf.Tensor, y: _Axis, x: _Axis, mode: Mode) -> tf.Tensor:
    batch, height, width, channels = get_sizes(a, 4)
    # About as many pixels to a tile whether it is a square or a line.
    side = 8 if min(len(y.displacements), len(x.displacements)) > 1 else 32
    rows, columns = _Tiles(y, height, side), _Tiles(x, width, side)
    tile_count, tile_area = rows.count * columns.count, rows.side * columns.side
    patch_area = rows.patch_side * columns.patch_side
    shifts = len(y.displacements) * len(x.displacements)

    def gather_tiles(image: tf.Tensor, ys: tf.Tensor, xs: tf.Tensor, pixels: int) -> tf.Tensor:
        ys = prevent_folding(ys, image)
        image = tf.pad(image, [[0, 0], [0, 1], [0, 1], [0, 0]])
        image = tf.reshape(image, [batch, (height + 1) * (width + 1), channels])
        gathered = tf.gather(
            image, tf.reshape(_compute_flat_indices(ys, xs, width + 1), [-1]), axis=1
        )
        return tf.reshape(gathered, [batch * tile_count, pixels, channels])

    dot_products = mode.matmul(
        gather_tiles(a, rows.tile_pixels, columns.tile_pixels, tile_area),
        tf.linalg.matrix_transpose(
            gather_tiles(b, rows.patch_pixels, columns.patch_pixels, patch_area)
        ),
    )
    band = tf.reshape(
        _compute_flat_indices(rows.band, columns.band, columns.patch_side), [tile_area, shifts]
    )
    band += create_range(tile_area, tf.int32, [-1, 1]) * patch_area
    dot_products = tf.gather(
        tf.reshape(dot_products, [batch * tile_count, tile_area * patch_area]), band, axis=1
    )
    row = prevent_folding(rows.tile * columns.count * tile_area + rows.offset * columns.side, a)
    order = tf.expand_dims(row, 1) + (columns.tile * tile_area + columns.offset)
    return tf.gather(
        tf.reshape(dot_products, [batch, tile_count * tile_area, shifts]), order, axis=1
    )


def _add_margins(image: tf.Tensor, y: _Axis, x: _Axis, mode: Mode) -> tf.Tensor:
    if mode.exported:
        return tf.pad(image, [[0, 0], [y.margin] * 2, [x.margin] * 2, [0, 0]])
    # Under XLA, `tf.pad` and `tf.concat` have no third derivative.
    for axis, margin, shape in ((1, y.margin, [-1, 1, 1]), (2, x.margin, [-1, 1])):
        size = get_sizes(image, 4)[axis]
        pixel = tf.range(-margin, size + margin)
        inside = clamp(pixel, 0, size - 1)
        is_inside = tf.reshape(tf.equal(inside, pixel), shape)
        image = keep_where(is_inside, tf.gather(image, inside, axis=axis), 0)
    return image


def _correlate_slices(
    a: tf.Tensor, b: tf.Tensor, y: _Axis, x: _Axis, is_multiply: bool, mode: Mode
) -> tf.Tensor:
    a = _add_margins(a, y, x, mode)[:, y.get_slice(0), x.get_slice(0)]
    b = _add_margins(b, y, x, mode)
    shifted = (
        b[:, y.get_slice(dy), x.get_slice(dx)] for dy in y.displacements for dx in x.displacements
    )
    terms = (a * other if is_multiply else abs(a - other) for other in shifted)
    return tf.stack([tf.reduce_sum(term, 3) for term in terms], 3)


def _compute_cost_volume(
    a: tf.Tensor,
    b: tf.Tensor,
    y: _Axis,
    x: _Axis,
    dtype: tf.DType,
    mode: Mode = DIFFERENTIATION,
    is_multiply: bool = True,
    groups: Sequence[int] = (),
    normalize: bool = True,
    data_format: str = "channels_last",
) -> tf.Tensor:
    batch, height, width, channels = get_sizes(a, 4)
    b = mode.require_sizes(b, get_sizes(a, 4), "both maps must have the same shape")
    shifts = len(y.displacements) * len(x.displacements)
    if groups:
        # Each group becomes a separate image.
        channels //= groups[0]
        a, b = (
            tf.reshape(
                tf.transpose(
                    tf.reshape(image, [batch, height * width, groups[0], channels]), [0, 2, 1, 3]
                ),
                [batch * groups[0], height, width, channels],
            )
            for image in (a, b)
        )
    if is_multiply and shifts > _MAX_SLICED_DISPLACEMENTS:
        volume = _correlate_tiles(a, b, y, x, mode)
    else:
        volume = _correlate_slices(a, b, y, x, is_multiply, mode)
    volume = tf.add_n([volume[:, rows] for rows in y.get_tap_slices()])
    volume = tf.add_n([volume[:, :, columns] for columns in x.get_tap_slices()])
    if normalize:
        volume /= tf.cast(channels, volume.dtype) * (y.kernel * x.kernel)
    if not groups:
        return from_compute_format(volume, 4, dtype, data_format)
    volume = tf.reshape(volume, [batch, groups[0], y.output_size, x.output_size, shifts])
    return from_compute_format(tf.transpose(volume, [0, 4, 2, 3, 1]), 5, dtype, data_format)


def correlation(
    a: tf.Tensor,
    b: tf.Tensor,
    max_displacement: Sequence[int],
    kernel_size: Sequence[int],
    stride1: Sequence[int],
    stride2: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    data_format: str,
    mode: Mode = DIFFERENTIATION,
    **options: Any,
) -> tf.Tensor:
    dtype = a.dtype
    a, b = to_compute_format(a, data_format), to_compute_format(b, data_format)

    def create_axis(i: int) -> _Axis:
        max_shift, stride, step = max_displacement[i], stride1[i], stride2[i]
        border = max_shift + kernel_size[i] // 2
        pad = padding[i] if padding else border
        extent = get_sizes(a, 4)[1 + i] + 2 * (pad - border)
        output_size = (extent + stride - 1 if ceil_mode or not padding else extent) // stride
        last = max_shift // step * step
        return _Axis(
            output_size, max_shift - pad, stride, kernel_size[i], range(-last, last + 1, step)
        )

    y, x = create_axis(0), create_axis(1)
    if padding:
        a = mode.require(a, [y.output_size < 1, x.output_size < 1], "the maps must fit one output")
    return _compute_cost_volume(a, b, y, x, dtype, mode, data_format=data_format, **options)


def fast_xcor(
    input: tf.Tensor,
    filter: tf.Tensor,
    delta: int,
    stride_h: int,
    stride_w: int,
    mode: Mode = DIFFERENTIATION,
) -> tf.Tensor:
    steps = (stride_h, stride_w)
    max_shift = [delta * step for step in steps]
    volume = correlation(
        input, filter, max_shift, (1, 1), (1, 1), steps, (), False, "channels_last", mode
    )
    return tf.reshape(volume, [*get_sizes(input, 4)[:3], 2 * delta + 1, 2 * delta + 1])


def stereo_correlation(
    left: tf.Tensor,
    right: tf.Tensor,
    num_disparities: int,
    kernel_size: Sequence[int],
    data_format: str,
    **options: Any,
) -> tf.Tensor:
    a, b = to_compute_format(left, data_format), to_compute_format(right, data_format)
    _, height, width, _ = get_sizes(a, 4)
    ky, kx = kernel_size
    y = _Axis(height, -(ky // 2), 1, ky, range(1))
    x = _Axis(width, -(kx // 2), 1, kx, range(0, -num_disparities, -1))
    return _compute_cost_volume(a, b, y, x, left.dtype, data_format=data_format, **options)
