"""Without a command, describes the installed build."""

import argparse
import platform
from collections.abc import Sequence
from importlib import metadata

import tensorflow as tf

import tf_vision_ops
from tf_vision_ops import _check, _check_cases, _gpu, _plugin


def _print_build() -> None:
    print(f"tf_vision_ops {tf_vision_ops.__version__}")
    print(f"Built for TensorFlow: {_plugin.BUILD_TENSORFLOW_VERSION}")
    print(f"SIMD target: {_plugin.get_simd_targets()[0]}")
    print(f"CUDA built in: {'yes' if _plugin.has_cuda() else 'no'}")


def _print_environment() -> None:
    print(f"Python {platform.python_version()}, {platform.platform()}")
    libraries = (f"{name} {metadata.version(name)}" for name in ("keras", "numpy"))
    print(f"TensorFlow {tf.__version__}", *libraries, sep=", ")
    print(_gpu.describe_cuda())
    for index, gpu in enumerate(tf.config.get_visible_devices("GPU")):
        details = tf.config.experimental.get_device_details(gpu)
        capability = ".".join(map(str, details.get("compute_capability", "?")))
        print(f"GPU:{index}: {details.get('device_name')}, compute capability {capability}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tf_vision_ops", description=__doc__)
    commands = parser.add_subparsers(dest="command", title="commands")
    commands.add_parser("path", help="print the path of the compiled plugin")
    commands.add_parser("check", help="compare every operator with stock ops on each device")
    summary = "copy a SavedModel so that it runs without the plugin"
    portable_parser = commands.add_parser("portable", help=summary, description=summary)
    portable_parser.add_argument("source", help="the SavedModel's directory")
    portable_parser.add_argument("destination", help="a new or empty directory")
    portable_parser.add_argument(
        "--loops",
        action=argparse.BooleanOptionalAction,
        help="pool with while loops: faster on large maps, but not for LiteRT's int8 "
        "(default: only on maps of unknown size)",
    )
    options = parser.parse_args(argv)
    if options.command == "path":
        print(tf_vision_ops.plugin_path())
    elif options.command == "check":
        _print_build()
        _print_environment()
        print()
        if not _check.check_operators(_check_cases.create_cases()):
            parser.exit(1)
    elif options.command == "portable":
        try:
            tf_vision_ops.make_portable(options.source, options.destination, loops=options.loops)
        except (OSError, ValueError) as error:
            parser.exit(1, f"{portable_parser.prog}: error: {error}\n")
        print(f"Wrote {options.destination}")
    else:
        _print_build()


if __name__ == "__main__":
    main()
