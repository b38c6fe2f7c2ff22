"""Gives Bazel the CUDA settings that pip uses, and compiles kernels with them."""

load("//:build_support/settings.bzl", "read_settings")

def _installed_cuda(ctx):
    settings = read_settings(ctx)
    ctx.file("BUILD")
    ctx.file("flags.bzl", "NVCC = %r\nCUDA_LINK_FLAGS = %r\n" % (settings["nvcc"], settings["link"]))

installed_cuda = repository_rule(
    _installed_cuda,
    attrs = {"_script": attr.label(default = "//:build_support/cuda_config.py")},
    environ = ["CUDA_HOME", "PATH", "PYTHON_BIN_PATH", "TF_VISION_OPS_CUDA", "TF_VISION_OPS_CUDA_ARCHS"],
    local = True,
)

def cuda_objects(nvcc, srcs, hdrs):
    """Compiles each of `srcs`, unless `nvcc` is empty, and returns the object files."""
    objects = []
    for source in srcs if nvcc else []:
        objects.append(source + ".pic.o")
        native.genrule(
            name = source + "_object",
            srcs = [source] + hdrs,
            outs = objects[-1:],
            # The project's root is four directories above each source.
            cmd = "source=$(location %s); '%s' -I$${source%%/*}/../../../.. -c $$source -o $@" % (source, "' '".join(nvcc)),
        )
    return objects
