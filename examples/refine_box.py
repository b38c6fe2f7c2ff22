"""Moves a misaligned box to its target by gradient descent through `prroi_pool`.

The target is known only by its appearance, as in tracking: a template pooled from it.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import skimage
import tensorflow as tf
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import tf_vision_ops as tvo

Array = np.ndarray[Any, Any]

# (x1, y1, x2, y2) in scikit-image's astronaut image.
TARGET_BOX = np.array([150.0, 20, 305, 190])
INITIAL_BOX = np.array([215.0, 75, 345, 270])


def compute_iou(a: Array, b: Array) -> float:
    intersection = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return float(intersection / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - intersection))


def refine_box(image: tf.Tensor, target_box: Array, initial_box: Array) -> list[Array]:
    """The box after each step."""
    center = keras.Variable((initial_box[:2] + initial_box[2:]) / 2, dtype="float32")
    # The logarithm keeps the size positive. Its divisor lowers the size's learning rate.
    log_scale = keras.Variable([0.0, 0.0])

    def get_box() -> tf.Tensor:
        half_size = (initial_box[2:] - initial_box[:2]) / 2 * tf.exp(log_scale / 300)
        return tf.concat([center - half_size, center + half_size], 0)[None]

    trajectory = [initial_box]
    # Coarse to fine: large bins converge from further away, and small bins are more precise.
    for bin_count, learning_rate in ((2, 3.0), (4, 3.0), (8, 1.5), (16, 0.3)):
        template = tvo.prroi_pool(image, target_box[None], bin_count)
        optimizer = keras.optimizers.Adam(learning_rate, beta_1=0.7)
        for _ in range(40):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((tvo.prroi_pool(image, get_box(), bin_count) - template) ** 2)
            optimizer.apply(tape.gradient(loss, [center, log_scale]), [center, log_scale])
            trajectory.append(get_box()[0].numpy())
    return trajectory


def plot_trajectory(image: Array, trajectory: list[Array], output_path: Path) -> None:
    figure = Figure((7, 7), layout="constrained")
    axes = figure.subplots()
    axes.imshow(image)

    def draw_box(box: Array, **style: Any) -> None:
        axes.add_patch(Rectangle(tuple(box[:2]), *(box[2:] - box[:2]), fill=False, **style))

    plotted_boxes = trajectory[:60:5]
    for i, box in enumerate(plotted_boxes):
        draw_box(box, color=colormaps["autumn"](i / len(plotted_boxes)), linewidth=0.7)
    draw_box(trajectory[0], color="red", linewidth=2.5, label="start")
    draw_box(trajectory[-1], color="lime", linewidth=2.5, label="end")
    draw_box(TARGET_BOX, color="blue", linestyle="--", label="target")
    axes.plot(
        *np.mean(np.reshape(trajectory, (-1, 2, 2)), 1).T, color="cyan", label="center trajectory"
    )
    axes.legend(loc="lower right")
    axes.set_axis_off()
    output_path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output_path)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("out/refine_box.png"))
    output_path = parser.parse_args(argv).output
    image = skimage.data.astronaut()
    trajectory = refine_box(tf.constant(image[None]), TARGET_BOX, INITIAL_BOX)
    print(f"IoU before: {compute_iou(trajectory[0], TARGET_BOX):.3f}")
    print(f"IoU after: {compute_iou(trajectory[-1], TARGET_BOX):.3f}")
    plot_trajectory(image, trajectory, output_path)
    print(f"Wrote {output_path}")


if __name__ == "__main__":
    main()
