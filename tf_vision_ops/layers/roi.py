"""Layers that pool or crop boxes."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_vision_ops._arguments import Pair, is_list
from tf_vision_ops.layers._base import OperatorLayer, register
from tf_vision_ops.ops.roi import crop_and_resize, multilevel_roi_align, prroi_pool, roi_align


class _RoILayer(OperatorLayer):
    _integer_input_names = ("box_indices",)


@register
class PrRoIPool(_RoILayer):
    """`tf_vision_ops.prroi_pool` as a layer, called on `[features, boxes, box_indices]`.

    Args:
        output_size: The number of bins: one integer or `(h, w)`.
        spatial_scale: The factor from box coordinates to positions on `features`, such as 1/16.
            Default: 1.0.
        position_sensitive: If True, output channel `c` of bin `(i, j)` reads input channel
            `(c * h + i) * w + j`, as in R-FCN, so the result has `C / (h * w)` channels.
            Default: False.
        box_format: "xyxy", "yxyx", "xywh" with the top-left corner, or "center_xywh".
            Default: "xyxy".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        features: The feature map, `[N, H, W, C]`. Integer and bool images give a float32 result.
        boxes: In pixels of the input image: `[K, 4]`; `[K, 5]` with the image index first; or one
            row of boxes per image, `[N, R, 4]` or ragged `[N, (R), 4]`.
        box_indices: Optional. The image index of each `[K, 4]` box, `[K]`. Omit it for the other
            shapes of `boxes`, or if N is 1.

    Returns:
        `[K, h, w, C]`, `[N, R, h, w, C]` or ragged `[N, (R), h, w, C]`, according to `boxes`.

    >>> PrRoIPool((2, 3))([tf.ones([1, 8, 8, 5]), tf.constant([[1.0, 1, 6, 4]])]).shape
    TensorShape([1, 2, 3, 5])
    """

    _function = staticmethod(prroi_pool)

    def __init__(
        self,
        output_size: Pair,
        *,
        spatial_scale: float = 1.0,
        position_sensitive: bool = False,
        box_format: str = "xyxy",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())


@register
class RoIAlign(_RoILayer):
    """`tf_vision_ops.roi_align` as a layer, called on `[features, boxes, box_indices]`.

    Args:
        output_size: The number of bins: one integer or `(h, w)`.
        spatial_scale: The factor from box coordinates to positions on `features`, such as 1/16.
            Default: 1.0.
        sampling_ratio: The number of samples per bin along each axis. 0 or less uses the bin's size
            in pixels, rounded up. Default: 0.
        aligned: If True, pixel `y` covers `[y, y + 1]`. If False, which is torchvision's default,
            its center is at `y`, and boxes are at least one pixel wide and high. Default: True.
        position_sensitive: If True, output channel `c` of bin `(i, j)` reads input channel
            `(c * h + i) * w + j`, as in R-FCN, so the result has `C / (h * w)` channels.
            Default: False.
        box_format: "xyxy", "yxyx", "xywh" with the top-left corner, or "center_xywh".
            Default: "xyxy".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        features: The feature map, `[N, H, W, C]`. Integer and bool images give a float32 result.
        boxes: In pixels of the input image: `[K, 4]`; `[K, 5]` with the image index first; or one
            row of boxes per image, `[N, R, 4]` or ragged `[N, (R), 4]`.
        box_indices: Optional. The image index of each `[K, 4]` box, `[K]`. Omit it for the other
            shapes of `boxes`, or if N is 1.

    Returns:
        `[K, h, w, C]`, `[N, R, h, w, C]` or ragged `[N, (R), h, w, C]`, according to `boxes`.

    >>> RoIAlign(7, spatial_scale=0.25)([tf.ones([2, 32, 32, 8]), tf.ones([2, 10, 4])]).shape
    TensorShape([2, 10, 7, 7, 8])
    """

    _function = staticmethod(roi_align)

    def __init__(
        self,
        output_size: Pair,
        *,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        aligned: bool = True,
        position_sensitive: bool = False,
        box_format: str = "xyxy",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())


@register
class MultilevelRoIAlign(_RoILayer):
    """`tf_vision_ops.multilevel_roi_align` as a layer, called on `[features, boxes, box_indices]`.

    Args:
        output_size: The number of bins: one integer or `(h, w)`.
        spatial_scales: For each map, the factor from box coordinates to positions on it. Each is
            half of the previous one, and scale `2**-l` is level `l`.
        canonical_size: The side, in image pixels, of a square box that belongs to
            `canonical_level`. Default: 224.
        canonical_level: The level of a box of `canonical_size`. Default: 4.
        sampling_ratio: The number of samples per bin along each axis. 0 or less uses the bin's size
            in pixels, rounded up. Default: 0.
        aligned: If True, pixel `y` covers `[y, y + 1]`. If False, which is torchvision's default,
            its center is at `y`, and boxes are at least one pixel wide and high. Default: True.
        box_format: "xyxy", "yxyx", "xywh" with the top-left corner, or "center_xywh".
            Default: "xyxy".
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        features: A list of feature maps `[N, H_l, W_l, C]` of one dtype, finest first. Integer and
            bool images give a float32 result.
        boxes: In pixels of the input image: `[K, 4]`; `[K, 5]` with the image index first; or one
            row of boxes per image, `[N, R, 4]` or ragged `[N, (R), 4]`.
        box_indices: Optional. The image index of each `[K, 4]` box, `[K]`. Omit it for the other
            shapes of `boxes`, or if N is 1.

    Returns:
        `[K, h, w, C]`, `[N, R, h, w, C]` or ragged `[N, (R), h, w, C]`, according to `boxes`.

    >>> pyramid = [tf.ones([2, 64, 64, 8]), tf.ones([2, 32, 32, 8])]
    >>> MultilevelRoIAlign(7, spatial_scales=[1 / 4, 1 / 8])([pyramid, tf.ones([2, 10, 4])]).shape
    TensorShape([2, 10, 7, 7, 8])
    """

    _function = staticmethod(multilevel_roi_align)

    def __init__(
        self,
        output_size: Pair,
        *,
        spatial_scales: Sequence[float],
        canonical_size: float = 224,
        canonical_level: int = 4,
        sampling_ratio: int = 0,
        aligned: bool = True,
        box_format: str = "xyxy",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())

    def _get_unknown_input_specs(self) -> Any:
        level_count = len(self.spatial_scales) if is_list(self.spatial_scales) else 1
        return [[tf.TensorSpec(None)] * max(level_count, 1), tf.TensorSpec(None)]


@register
class CropAndResize(_RoILayer):
    """`tf_vision_ops.crop_and_resize` as a layer, called on `[image, boxes, box_indices]`.

    Args:
        crop_size: The output size: one integer or `(h, w)`.
        method: "bilinear", or "nearest", which rounds halves up. Default: "bilinear".
        extrapolation_value: The value of samples outside the image. Default: 0.0.
        data_format: "channels_last" or "channels_first". The shapes here are for "channels_last".
            None uses Keras' image data format. Default: None.
        **kwargs: Arguments of Keras' `Layer`, such as `name` and `dtype`.

    Inputs:
        image: The image to sample, `[N, H, W, C]`. Integer and bool images give a float32 result.
        boxes: `[K, 4]` as `(y1, x1, y2, x2)`, where 0 is the center of the first pixel and 1 that
            of the last. Boxes may be flipped.
        box_indices: The image index of each box, `[K]`.

    Returns:
        `[K, h, w, C]`.

    >>> boxes, box_indices = tf.constant([[0.0, 0, 0.5, 1]]), tf.constant([1])
    >>> CropAndResize((4, 6))([tf.ones([2, 8, 8, 3]), boxes, box_indices]).shape
    TensorShape([1, 4, 6, 3])
    """

    _function = staticmethod(crop_and_resize)

    def __init__(
        self,
        crop_size: Pair,
        method: str = "bilinear",
        extrapolation_value: float = 0.0,
        *,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(locals())
