"""Prints a table of benchmarks as Markdown and writes it as JSON."""

import argparse
import functools
import importlib
import os
from collections.abc import Sequence
from pathlib import Path

from benchmarks import report
from benchmarks.catalog import BY_NAME, SETS, get_cases


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(BY_NAME)}")
    parser.add_argument("--table", choices=["peers", "variants", "scaling"], default="peers")
    parser.add_argument(
        "--device",
        choices=["cpu", "cuda", "emulated"],
        default="cpu",
        help="cuda needs PyTorch and no TensorFlow; emulated only tests that, on tiny inputs",
    )
    parser.add_argument(
        "--compile-timeout", type=float, default=200, help="seconds for torch.compile; 0 omits it"
    )
    parser.add_argument(
        "--runs", type=int, default=1, help="report each ratio's median over this many runs"
    )
    sets = parser.add_mutually_exclusive_group()
    for name, shapes in (("odd", "irregular shapes"), ("drawn", "seeded random shapes")):
        sets.add_argument(f"--{name}", dest="set", action="store_const", const=name, help=shapes)
    parser.add_argument("--json", type=Path, help="default: out/TABLE[_SET][_DEVICE].json")
    options = parser.parse_args(arguments)
    if unknown := set(options.cases) - set(BY_NAME):
        parser.error(f"no case is named {', '.join(unknown)}")
    device_suffix = "" if options.device == "cpu" else options.device
    if device_suffix and options.table != "peers":
        parser.error(f"--table {options.table} needs --device cpu")
    names = options.cases or [case.name for case in SETS[options.set or "main"]]
    stem = "_".join(filter(None, [options.table, options.set, device_suffix]))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    measure_rows = importlib.import_module(f"benchmarks.{options.table}").measure_rows
    if options.table == "peers":
        measure_rows = functools.partial(
            measure_rows, compile_timeout=options.compile_timeout, run_count=options.runs
        )
    rows = measure_rows(get_cases(names, options.device))
    report.write_table(rows, options.json or Path("out", f"{stem}.json"))


if __name__ == "__main__":
    main()
