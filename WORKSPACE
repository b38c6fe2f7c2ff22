workspace(name = "tf_vision_ops")

load("//:build_support/cuda.bzl", "installed_cuda")
load("//:build_support/tensorflow.bzl", "installed_tensorflow")

installed_tensorflow(name = "local_config_tf")

installed_cuda(name = "local_config_nvcc")
