"""Prints a table as Markdown while it is measured, and writes it as JSON."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
    return "" if value is None else str(value)


def format_share_of_limit(time: float, **min_times: float) -> str:
    """The largest of the lower bounds that the hardware sets, as a share of `time`."""
    bound = max(min_times, key=min_times.__getitem__)
    return f"{min_times[bound] / time:.0%} of {bound}"


def print_rows(table: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yields each row after printing it."""
    for index, row in enumerate(table):
        # Names with an underscore are details for the JSON alone.
        columns = {name: value for name, value in row.items() if not name.startswith("_")}
        if index == 0:
            print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
        print(f"| {' | '.join(map(_format_cell, columns.values()))} |", flush=True)
        yield row


def write_table(table: Iterable[dict[str, Any]], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows: list[dict[str, Any]] = []
    for row in print_rows(table):
        rows.append(row)
        path.write_text(json.dumps(rows, indent=1))
    print(f"\nWrote {path}")
