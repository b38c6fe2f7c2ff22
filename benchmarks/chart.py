"""Draws the JSON of a table of peers: `python -m benchmarks.chart out/peers.json chart.svg`."""

import json
import sys
from pathlib import Path

from matplotlib import pyplot


def draw_chart(table_path: Path, image_path: Path) -> None:
    rows = [row for row in json.loads(table_path.read_text()) if row["ratio"]]
    names = list(dict.fromkeys(row["case"] for row in rows))
    figure, axes = pyplot.subplots(figsize=(7.5, 1 + 0.36 * len(names)), layout="constrained")
    for shift, kind in ((-0.2, "forward"), (0.2, "train")):
        pass_rows = [row for row in rows if row["pass"] == kind]
        positions = [names.index(row["case"]) + shift for row in pass_rows]
        bars = axes.barh(
            positions, [row["ratio"] - 1 for row in pass_rows], 0.4, left=1, label=kind
        )
        axes.bar_label(bars, [f"{row['ratio']:.1f}" for row in pass_rows], padding=3, fontsize=7)
    axes.set(xscale="log", xlabel="Times as fast as the fastest peer")
    axes.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    with pyplot.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(image_path, metadata={"Date": None})


if __name__ == "__main__":
    draw_chart(*map(Path, sys.argv[1:]))
