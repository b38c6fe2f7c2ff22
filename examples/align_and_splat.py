"""Backward and forward warping on real photographs.

It aligns a rotated and scaled photograph by gradient descent through `affine_grid` and
`grid_sample`, and renders the right view of a stereo pair from the left with `splat`.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import skimage
import tensorflow as tf
from matplotlib.figure import Figure

import tf_vision_ops as tvo

Array = np.ndarray[Any, Any]

# The shifts are in units of half the image's size.
TRUE_PARAMETERS = {"angle in degrees": 20.0, "scale": 1.25, "shift x": 0.08, "shift y": -0.05}


def transform_image(image: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
    """Samples a square image. `parameters` is the angle in radians, the scale and two shifts."""
    angle, scale, shift_x, shift_y = tf.unstack(parameters)
    cos, sin = scale * tf.cos(angle), scale * tf.sin(angle)
    theta = [[[cos, -sin, shift_x], [sin, cos, shift_y]]]
    return tvo.grid_sample(image, tvo.affine_grid(theta, image.shape[1:3]))


def distort_image(image: Array) -> Array:
    """The image that the true parameters restore. scikit-image computes it independently."""
    degrees, scale, *shifts = TRUE_PARAMETERS.values()
    side = len(image)
    center = skimage.transform.SimilarityTransform(translation=[(side - 1) / 2] * 2)
    similarity = skimage.transform.SimilarityTransform(
        scale=scale, rotation=np.radians(degrees), translation=np.multiply(shifts, side / 2)
    )
    transform = center.inverse + similarity + center
    distorted: Array = skimage.transform.warp(image, transform.inverse, order=3)
    return distorted


def estimate_parameters(distorted: Array, target: Array) -> tf.Tensor:
    """Minimizes the difference of `target` from the transformed `distorted`, from the identity."""
    parameters = keras.Variable([0.0, 1.0, 0.0, 0.0])
    # Coarse to fine: small images converge from further away, and large ones are more precise.
    for side, learning_rate in ((16, 0.03), (64, 0.005), (256, 0.0005)):
        source, expected = (
            tf.image.resize(x[None], (side, side), antialias=True) for x in (distorted, target)
        )
        optimizer = keras.optimizers.Adam(learning_rate, beta_1=0.7)
        for _ in range(50):
            with tf.GradientTape() as tape:
                error = transform_image(source, parameters) - expected
                # The distortion has moved the margins out of the frame.
                loss = tf.reduce_mean(tf.image.central_crop(error, 0.6) ** 2)
            optimizer.apply(tape.gradient(loss, [parameters]), [parameters])
    return tf.convert_to_tensor(parameters)


def render_right_view(left: Array, disparity: Array) -> tuple[Array, Array]:
    """Returns the view, and the mask of its pixels that some left pixel reaches."""
    # Unknown disparities are not finite, and `splat` ignores those pixels.
    flow = np.stack([-disparity, np.zeros_like(disparity)], -1)[None]
    # Softmax splatting: where pixels collide, the nearer one has the larger weight.
    weights = np.exp(np.nan_to_num(disparity, posinf=0) / 2)[None, ..., None]
    view = tvo.splat(left[None], flow, weights, normalize=True)
    coverage = tvo.splat(tf.ones_like(weights), flow)
    return view[0].numpy(), coverage[0, ..., 0].numpy() > 0


def align_photograph() -> dict[str, Array]:
    original = skimage.util.img_as_float32(skimage.data.astronaut())
    distorted = distort_image(original)
    parameters = estimate_parameters(distorted, original)
    recovered = [np.degrees(parameters[0]), *parameters[1:]]
    for (name, true_value), value in zip(TRUE_PARAMETERS.items(), recovered, strict=True):
        print(f"{name.capitalize()}: recovered {value:.4f}, true {true_value:.4f}")
    aligned = transform_image(tf.constant(distorted[None]), parameters)[0].numpy()
    return {"Rotated and scaled": distorted, "Aligned": aligned, "Original": original}


def splat_stereo_pair() -> dict[str, Array]:
    *pair, disparity = skimage.data.stereo_motorcycle()
    left, right = map(skimage.util.img_as_float32, pair)
    view, is_covered = render_right_view(left, disparity)
    error, unwarped_error = (255 * abs(x - right)[is_covered].mean() for x in (view, left))
    print(f"Covered pixels: {is_covered.mean():.1%}")
    print(f"Mean error in gray levels: {error:.1f} with splat, {unwarped_error:.1f} without")
    return {"Left view": left, "Rendered right view (holes are black)": view, "Right view": right}


def plot_images(images: Mapping[str, Array], output_path: Path) -> None:
    figure = Figure((15, 9), layout="constrained")
    all_axes = figure.subplots(2, 3, height_ratios=(3, 2)).flat
    for axes, (title, image) in zip(all_axes, images.items(), strict=True):
        axes.imshow(image.clip(0, 1))
        axes.set(title=title, xticks=[], yticks=[])
    output_path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output_path)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("out/align_and_splat.png"))
    output_path = parser.parse_args(argv).output
    plot_images(align_photograph() | splat_stereo_pair(), output_path)
    print(f"Wrote {output_path}")


if __name__ == "__main__":
    main()
