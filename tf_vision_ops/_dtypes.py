"""The dtypes that the operators compute in and return."""

import tensorflow as tf


def get_accumulator_dtype(dtype: tf.DType) -> tf.DType:
    """The dtype of sums and coordinates for features of `dtype`."""
    return tf.float64 if dtype == tf.float64 else tf.float32


def get_output_dtype(dtype: tf.DType) -> tf.DType:
    """The dtype of values interpolated from an image of `dtype`."""
    return dtype if dtype.is_floating else tf.float32
