"""Gives Bazel the TensorFlow of $PYTHON_BIN_PATH, or else of `python3`."""

load("//:build_support/settings.bzl", "read_settings")

_BUILD = """
cc_library(
    name = "tensorflow",
    srcs = glob(["lib/*"]) + {highway_sources},
    hdrs = glob(["include/**", "highway/hwy/**/*.h"]),
    includes = {includes},
    textual_hdrs = {highway_sources},
    visibility = ["//visibility:public"],
)
"""

def _installed_tensorflow(ctx):
    settings = read_settings(ctx)

    ctx.symlink(settings["include"], "include")
    for library in settings["libraries"]:
        # Bazel's toolchain names the system's libraries itself.
        if not library.startswith("-l"):
            ctx.symlink(library, "lib/" + ctx.path(library).basename)
    includes = [("include/" + directory).removesuffix("/.") for directory in settings["include_directories"]]

    highway_sources = []
    if not settings["has_highway"]:
        ctx.download_and_extract(
            settings["highway_url"],
            output = "highway",
            sha256 = settings["highway_sha256"],
            stripPrefix = settings["highway_directory"],
        )

        # Highway's own BUILD file would make it another package, which needs more repositories.
        ctx.delete("highway/BUILD")
        includes.append("highway")
        highway_sources = ["highway/hwy/%s.cc" % name for name in ("abort", "per_target", "print", "targets")]

    ctx.file("BUILD", _BUILD.format(includes = includes, highway_sources = highway_sources))
    ctx.file("flags.bzl", "TENSORFLOW_FLAGS = %r\n" % settings["flags"])

installed_tensorflow = repository_rule(
    _installed_tensorflow,
    attrs = {"_script": attr.label(default = "//:build_support/tensorflow_config.py")},
    environ = ["PYTHON_BIN_PATH"],
    local = True,
)
