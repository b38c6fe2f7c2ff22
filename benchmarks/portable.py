"""Prints what portable graphs cost in each runtime, beside the same SavedModel with the plugin."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_vision_ops as tvo
from benchmarks import consumers
from benchmarks.baselines import ours
from benchmarks.cases import Array, Case, is_features
from benchmarks.catalog import BY_NAME

_CASES = [
    "pwc_fine",
    "flownetc",
    "stereo",
    "prroi_detector",
    "roi_align_adaptive",
    "fpn",
    "crop_features",
    "warp_features",
    "raft_sintel",
]
_REPEATS = 8
_INT8_CASES = [
    "pwc_fine",
    "flownetc",
    "stereo",
    "prroi_tracker",
    "roi_align",
    "roi_align_adaptive",
    "ps_roi_align",
    "fpn",
    "crop_features",
    "crop",
    "warp_image",
    "raft_sintel",
]


def _export(case: Case, inputs: consumers.Arrays, directory: Path, is_static: bool = False) -> None:
    """Unless `is_static`, the batch size and the number of boxes are left open."""
    specs = [
        tf.TensorSpec(x.shape if is_static else [None, *x.shape[1:]], x.dtype, name)
        for name, x in inputs.items()
    ]
    module = tf.Module()
    module.serve = tf.function(ours.make_function(case), specs, autograph=False)
    tf.saved_model.save(module, directory, module.serve)


def _measure_cost(case: Case, directory: Path) -> list[str]:
    inputs, native, portable = case.make_inputs(1), directory / "native", directory / "portable"
    _export(case, inputs, native)
    tvo.make_portable(native, portable)
    reports = [consumers.run("TensorFlow", native, [inputs], _REPEATS, plugin=tvo.plugin_path())]
    for runtime in consumers.RUNTIMES:
        consumers.convert(runtime, [portable])
        reports.append(consumers.run(runtime, portable, [inputs], _REPEATS))
        for name, expected in reports[0].outputs[0].items():
            np.testing.assert_allclose(reports[-1].outputs[0][name], expected, atol=1e-4)
    return [case.name, *(f"{r.seconds * 1e3:.0f} ms, {r.peak_bytes / 1e9:.1f} GB" for r in reports)]


def _make_waves(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Maps from -1 to 1 whose channels are plane waves, of periods from about 20 pixels up."""
    batch, height, width, channels = shape
    along_y, along_x = rng.uniform(-0.22, 0.22, (2, batch, 1, 1, channels))
    y, x = np.arange(height)[:, None, None], np.arange(width)[:, None]
    waves: Array = np.sin(along_y * y + along_x * x + rng.uniform(0, 7, channels))
    return waves.astype(np.float32)


def _measure_int8(case: Case, directory: Path) -> list[str]:
    """The file's size, and the errors as shares of the output's range."""
    rng = np.random.default_rng(0)
    inputs = {
        name: _make_waves(x.shape, rng) if is_features(name) else x
        for name, x in case.make_inputs(1).items()
        if not name.startswith("coords") or name == "coords0"
    }
    _export(case, inputs, directory / "native", is_static=True)
    tvo.make_portable(directory / "native", directory / "portable")
    size = consumers.quantize(directory / "portable", "int8", [inputs])
    (actual,) = consumers.run("LiteRT", directory / "portable", [inputs]).outputs[0].values()
    (expected,) = tf.nest.flatten(ours.make_function(case)(*inputs.values()))
    errors = np.abs(actual - expected) / np.ptp(expected)
    return [case.name, f"{size / 1e3:.0f} kB", f"{errors.mean():.2%}", f"{errors.max():.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.portable", description=__doc__)
    parser.add_argument("cases", nargs="*", help="as for `python -m benchmarks`")
    parser.add_argument("--int8", action="store_true", help="measure LiteRT's int8 error instead")
    options = parser.parse_args()
    names = options.cases or (_INT8_CASES if options.int8 else _CASES)
    if unknown := set(names) - set(BY_NAME):
        parser.error(f"no case is named {min(unknown)}. The cases are {', '.join(BY_NAME)}")
    measure, columns = _measure_cost, ["Case", "Plugin", *consumers.RUNTIMES]
    if options.int8:
        measure, columns = _measure_int8, ["Case", "File", "Mean error", "Largest error"]
    print("|", " | ".join(columns), "|")
    print("| --- " * len(columns) + "|")
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            print("|", " | ".join(measure(BY_NAME[name], Path(directory))), "|", flush=True)


if __name__ == "__main__":
    main()
