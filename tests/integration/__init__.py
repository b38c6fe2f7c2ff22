"""Tests of the package with Keras, exporters, other libraries and the build."""
