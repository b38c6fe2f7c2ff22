load("@local_config_nvcc//:flags.bzl", "CUDA_LINK_FLAGS", "NVCC")
load("@local_config_tf//:flags.bzl", "TENSORFLOW_FLAGS")
load("//:build_support/cuda.bzl", "cuda_objects")

package(default_visibility = ["//visibility:public"])

# Nothing calls the ops: they register themselves, so the linker must keep them.
cc_library(
    name = "vision_ops",
    srcs = glob(["cc/**/*.cc"], exclude = ["cc/binding/*"]) + cuda_objects(
        NVCC,
        srcs = glob(["cc/**/*.cu"]),
        hdrs = glob(["cc/core/*.h", "cc/kernels/*/*.h", "cc/kernels/*/cuda/*h"]),
    ),
    hdrs = glob(["cc/**/*.h"]),
    copts = TENSORFLOW_FLAGS,
    linkopts = CUDA_LINK_FLAGS,
    local_defines = ["VISION_OPS_CUDA"] if NVCC else [],
    # Highway includes these again, once per instruction set.
    textual_hdrs = glob(["cc/kernels/*/cpu/*.cc"]),
    deps = ["@local_config_tf//:tensorflow"],
    alwayslink = True,
)

cc_binary(
    name = "_vision_ops.so",
    linkshared = True,
    deps = [":vision_ops"],
)

cc_binary(
    name = "linked_server",
    srcs = ["tests/integration/linked_server.cc"],
    copts = TENSORFLOW_FLAGS,
    deps = [
        ":vision_ops",
        "@local_config_tf//:tensorflow",
    ],
)
