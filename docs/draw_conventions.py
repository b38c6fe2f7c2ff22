"""Draws conventions.svg beside this file."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

RED = "#d62728"


def draw_pixel_grid(axes: Axes, title: str, first_center: float, pixel_size: float = 1) -> None:
    """A 5 x 5 map, on axes where the first pixel's center is at `first_center`."""
    low, high = first_center - pixel_size / 2, first_center + 4.5 * pixel_size
    shades = np.indices((5, 5)).sum(0) % 2
    edges = np.linspace(low, high, 6)
    axes.pcolormesh(edges, edges, shades, cmap="Greys", vmin=-0.2, vmax=5)
    axes.plot(*np.meshgrid(*[first_center + pixel_size * np.arange(5)] * 2), "k.", markersize=4)
    ticks = [i * pixel_size for i in range(6) if i * pixel_size <= high]
    axes.set(xlim=(low, high), ylim=(high, low), xticks=ticks, yticks=ticks, aspect=1)
    axes.set_title(title, fontsize=9, family="monospace")


def draw_bins(axes: Axes, *, filled: bool) -> None:
    """The box (1, 1, 4, 3) in 1 x 2 bins, which are integrated or else sampled."""
    for x in (1, 2.5):
        axes.add_patch(Rectangle((x, 1), 1.5, 2, ec=RED, fc=RED + ("50" if filled else "00")))
    if not filled:
        axes.plot(*np.meshgrid(1 + 0.75 * (np.arange(4) + 0.5), [1.5, 2.5]), "x", color=RED)


def main() -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 8})
    figure = Figure((9, 6.4), layout="constrained")
    prroi, aligned, unaligned, resized, cropped, sampled = figure.subplots(2, 3).flat
    box_caption = "\nbox (1, 1, 4, 3), size (1, 2)"
    draw_pixel_grid(prroi, "prroi_pool" + box_caption, 0)
    draw_bins(prroi, filled=True)
    draw_pixel_grid(aligned, "roi_align" + box_caption, 0.5)
    draw_bins(aligned, filled=False)
    draw_pixel_grid(unaligned, "roi_align, aligned=False" + box_caption, 0)
    draw_bins(unaligned, filled=False)
    draw_pixel_grid(resized, "crop_and_resize\nbox (.25, .25, .75, 1), size (2, 3)", 0, 0.25)
    resized.add_patch(Rectangle((0.25, 0.25), 0.75, 0.5, ec=RED, fill=False))
    resized.plot(*np.meshgrid(np.linspace(0.25, 1, 3), [0.25, 0.75]), "x", color=RED)
    draw_pixel_grid(cropped, "crop\noffsets=1, shape=(2, 3)", 0.5)
    cropped.add_patch(Rectangle((1, 1), 3, 2, ec=RED, fc=RED + "50"))
    draw_pixel_grid(sampled, "resample\ncoords (1, 1) and (3.5, 2)", 0)
    sampled.plot([1, 3.5], [1, 2], "x", color=RED)
    figure.savefig(Path(__file__).with_name("conventions.svg"), metadata={"Date": None})


if __name__ == "__main__":
    main()
