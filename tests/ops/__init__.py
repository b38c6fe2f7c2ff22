"""Tests of single operators through TensorFlow."""
