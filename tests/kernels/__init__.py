"""Tests of the kernels alone. They need no TensorFlow, except for its copy of Highway."""
