"""`tf.keras` layers. Each takes its function's options, and is called on a list of its tensors."""

from tf_vision_ops.layers.correlation import (
    Correlation,
    CorrelationCost,
    FastXCor,
    StereoCorrelation,
)
from tf_vision_ops.layers.crop import Crop
from tf_vision_ops.layers.deformable import DeformableAttention, DeformableConv2D
from tf_vision_ops.layers.lookup import CorrelationLookup
from tf_vision_ops.layers.roi import CropAndResize, MultilevelRoIAlign, PrRoIPool, RoIAlign
from tf_vision_ops.layers.sampling import AffineGrid, GridSample, Resample, Splat, Warp

__all__ = [
    "AffineGrid",
    "Correlation",
    "CorrelationCost",
    "CorrelationLookup",
    "Crop",
    "CropAndResize",
    "DeformableAttention",
    "DeformableConv2D",
    "FastXCor",
    "GridSample",
    "MultilevelRoIAlign",
    "PrRoIPool",
    "Resample",
    "RoIAlign",
    "Splat",
    "StereoCorrelation",
    "Warp",
]
