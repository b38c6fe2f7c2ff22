"""References of the region-of-interest operators."""

import math

import numpy as np

from tests.reference.common import compute_hat, to_pair


def integrate_hat(t):
    t = np.clip(t, -1, 1)
    return 0.5 + t - t * abs(t) / 2


def compute_prroi_weights(low, high, bins, size):
    if high <= low:
        return np.zeros((bins, size))
    edges = np.linspace(low, high, bins + 1)[:, None]
    return np.diff(integrate_hat(edges - np.arange(size)), axis=0) / np.diff(edges, axis=0)


def compute_roi_align_weights(low, high, bins, size, sampling_ratio=0, aligned=True):
    length = high - low if aligned else max(high - low, 1)
    n = sampling_ratio if sampling_ratio > 0 else math.ceil(length / bins)
    weights = np.zeros((bins, size))
    for i, m in np.ndindex(bins, max(n, 0)):
        t = low - 0.5 * aligned + (i + (m + 0.5) / n) * length / bins
        if -1 <= t <= size:
            weights[i] += compute_hat(np.clip(t, 0, size - 1) - np.arange(size)) / n
    return weights


def pool_boxes(
    compute_weights, levels, scales, boxes, box_indices, output_size, position_sensitive=False,
    box_format="xyxy", select_level=lambda *sides: 0, **sampling_options,
):  # fmt: skip
    h, w = to_pair(output_size)
    outputs = []
    for k, box in enumerate(boxes.reshape(-1, boxes.shape[-1])):
        if box_indices is not None:
            image = box_indices[k]
        else:
            image = round(box[0]) if len(box) == 5 else k // boxes.shape[-2]
        x1, y1, x2, y2 = box[-4:][[1, 0, 3, 2]] if box_format == "yxyx" else box[-4:]
        if box_format == "xywh":
            x2, y2 = x1 + x2, y1 + y2
        if box_format == "center_xywh":
            (x1, y1), (x2, y2) = box[-4:-2] - box[-2:] / 2, box[-4:-2] + box[-2:] / 2
        level = select_level(y2 - y1, x2 - x1)
        f, scale = levels[level][image], scales[level]
        wy = compute_weights(y1 * scale, y2 * scale, h, f.shape[0], **sampling_options)
        wx = compute_weights(x1 * scale, x2 * scale, w, f.shape[1], **sampling_options)
        out = np.einsum("iy,jx,yxc->ijc", wy, wx, f, optimize=True)
        outputs.append(
            np.einsum("ijcij->ijc", out.reshape(h, w, -1, h, w)) if position_sensitive else out
        )
    return np.reshape(outputs, (*boxes.shape[:-1], h, w, -1))


def prroi_pool(features, boxes, box_indices=None, *, spatial_scale=1, **options):
    return pool_boxes(
        compute_prroi_weights, [features], [spatial_scale], boxes, box_indices, **options
    )


def roi_align(features, boxes, box_indices=None, *, spatial_scale=1, **options):
    return pool_boxes(
        compute_roi_align_weights, [features], [spatial_scale], boxes, box_indices, **options
    )


def multilevel_roi_align(
    features,
    boxes,
    box_indices=None,
    *,
    spatial_scales,
    canonical_size=224,
    canonical_level=4,
    **options,
):
    def select_level(height, width):
        if min(height, width) <= 0:
            return 0
        level = canonical_level + math.log2(math.sqrt(height * width) / canonical_size) + 1e-6
        return np.clip(
            math.floor(level) + round(math.log2(spatial_scales[0])), 0, len(features) - 1
        )

    return pool_boxes(
        compute_roi_align_weights,
        features,
        spatial_scales,
        boxes,
        box_indices,
        select_level=select_level,
        **options,
    )


def crop_and_resize(
    image, boxes, box_indices, *, crop_size, method="bilinear", extrapolation_value=0
):
    def compute_weights(low, high, bins, size):
        t = (size - 1) * (
            np.linspace(low, high, bins) if bins > 1 else np.array([(low + high) / 2])
        )
        position = np.floor(t + 0.5) if method == "nearest" else t
        return (
            compute_hat(position[:, None] - np.arange(size)) * ((t >= 0) & (t <= size - 1))[:, None]
        )

    shifted = [image - extrapolation_value]
    return extrapolation_value + pool_boxes(
        compute_weights, shifted, [1], boxes, box_indices, output_size=crop_size, box_format="yxyx"
    )
