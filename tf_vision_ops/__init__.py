"""Correlation, RoI pooling, cropping and warping as native TensorFlow ops."""

from importlib import metadata

from tf_vision_ops import layers
from tf_vision_ops._plugin import plugin_path
from tf_vision_ops.ops.affine_grid import affine_grid
from tf_vision_ops.ops.correlation import correlation, fast_xcor, stereo_correlation
from tf_vision_ops.ops.crop import crop
from tf_vision_ops.ops.deformable import deform_conv2d, deformable_attention
from tf_vision_ops.ops.lookup import correlation_lookup
from tf_vision_ops.ops.roi import crop_and_resize, multilevel_roi_align, prroi_pool, roi_align
from tf_vision_ops.ops.sampling import grid_sample, resample, splat, warp
from tf_vision_ops.portable._saved_model import make_portable

__version__ = metadata.version("tf_vision_ops")

__all__ = [
    "affine_grid",
    "correlation",
    "correlation_lookup",
    "crop",
    "crop_and_resize",
    "deform_conv2d",
    "deformable_attention",
    "fast_xcor",
    "grid_sample",
    "layers",
    "make_portable",
    "multilevel_roi_align",
    "plugin_path",
    "prroi_pool",
    "resample",
    "roi_align",
    "splat",
    "stereo_correlation",
    "warp",
]
