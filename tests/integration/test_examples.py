"""The examples, as users run them."""

import re
import subprocess
import sys
from pathlib import Path

import align_and_splat
import cv2
import numpy as np
import pytest
import refine_box
import skimage
import stereo
import stereo_matching
import stereo_timing
import tensorflow as tf
import train_flow
from PIL import Image

PHOTO = skimage.data.chelsea()[60:140, 100:230]
LEFT, RIGHT = PHOTO[:, :-9], PHOTO[:, 9:]


def parse_numbers(text, label):
    line = next(line for line in text.splitlines() if line.startswith(label))
    return [float(x) for x in re.findall(r"\d+\.?\d*", line)]


def save_rotated(path, image):
    """Stores the image rotated, with an EXIF orientation tag, as phones do."""
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.fromarray(np.rot90(image)).save(path, exif=tags, quality=95)


def save_with_gain_map(path, image):
    """As an HDR photograph is stored: a second, smaller JPEG follows the first."""
    photo = Image.fromarray(image)
    photo.save(path, "MPO", save_all=True, append_images=[photo.reduce(4)], quality=95)


def write_image(path, image):
    assert cv2.imwrite(path, image)


IMAGE_WRITERS = {
    "rgb.png": lambda path, x: Image.fromarray(x).save(path),
    "rgba.png": lambda path, x: Image.fromarray(x).convert("RGBA").save(path),
    "grey.png": lambda path, x: Image.fromarray(x).convert("L").save(path),
    "palette.png": lambda path, x: Image.fromarray(x).quantize().save(path),
    "grey16.png": lambda path, x: write_image(path, x[..., 1].astype(np.uint16) * 257),
    "dark16.png": lambda path, x: write_image(path, x.astype(np.uint16)),
    "rgb.jpg": lambda path, x: Image.fromarray(x).save(path, quality=95),
    "rotated.jpg": save_rotated,
    "progressive.jpg": lambda path, x: Image.fromarray(x).save(path, quality=95, progressive=True),
    "gain_map.jpg": save_with_gain_map,
}


def test_stereo_is_accurate_on_the_default_pair(tmp_path, capsys):
    stereo.main(["--output", str(tmp_path / "new/picture.png")])
    captured = capsys.readouterr()
    assert "Warning" not in captured.err
    assert "stock TensorFlow" in captured.out
    error, accurate_percent, _ = parse_numbers(captured.out, "Mean error")
    assert error < 1.5
    assert accurate_percent > 92
    assert cv2.imread(tmp_path / "new/picture.png").shape[:2] == (840, 1300)


def test_stereo_timing_compares_equal_cost_volumes():
    features = [
        stereo_matching.compute_descriptors(stereo_matching.standardize_image(np.float32(x)))
        for x in (LEFT, RIGHT)
    ]
    np.testing.assert_allclose(
        stereo_timing.compute_cost_volume(*features, 12),
        stereo_timing.compute_stock_cost_volume(*features, 12),
        atol=1e-5,
    )


@pytest.mark.parametrize("file_name", IMAGE_WRITERS)
def test_stereo_reads_image_formats(file_name, tmp_path, capsys):
    paths = [str(tmp_path / f"{side} é {file_name}") for side in ("left", "right")]
    for path, image in zip(paths, (LEFT, RIGHT), strict=True):
        IMAGE_WRITERS[file_name](path, image)
    stereo.main([*paths, "--disparities", "16", "--output", str(tmp_path / "out.png")])
    assert parse_numbers(capsys.readouterr().out, "Median disparity") == [9]


@pytest.mark.cpu_only
@pytest.mark.slow
def test_stereo_handles_twelve_megapixels(tmp_path):
    scene = cv2.resize(skimage.data.astronaut(), (3024 + 211, 4032), interpolation=cv2.INTER_CUBIC)
    save_rotated(tmp_path / "left.jpg", scene[:, :-211])
    save_rotated(tmp_path / "right.jpg", scene[:, 211:])
    script = "import stereo; stereo.main(); print(open('/proc/self/status').read())"
    paths = [tmp_path / "left.jpg", tmp_path / "right.jpg", "--output", tmp_path / "out.png"]
    result = subprocess.run(
        [sys.executable, "-c", script, *paths],
        cwd=Path(stereo.__file__).parent,
        capture_output=True,
        text=True,
        check=True,
    )
    assert parse_numbers(result.stdout, "Median disparity") == [211]
    assert parse_numbers(result.stdout, "VmHWM")[0] < 4e6  # Peak resident memory in kB.
    assert "stock TensorFlow" not in result.stdout
    assert "3024x4032" in result.stderr
    assert "Warning" not in result.stderr


def test_stereo_result_is_independent_of_strip_size(monkeypatch):
    left, right = (stereo_matching.standardize_image(np.float32(x)) for x in (LEFT, RIGHT[::-1]))
    expected = stereo_matching.match_left_to_right(left, right, 16)
    monkeypatch.setattr(stereo_matching, "STRIP_ELEMENTS", 100_000)
    np.testing.assert_allclose(
        stereo_matching.match_left_to_right(left, right, 16), expected, atol=1e-3
    )


def test_stereo_fills_regions_without_texture():
    scene = PHOTO.copy()
    scene[20:60, 80:] = 0
    scene[:15] = 255
    np.testing.assert_allclose(
        stereo_matching.estimate_disparity(scene[:, :-9], scene[:, 9:], 16), 9, atol=1
    )


def test_stereo_suggests_a_disparity_range_for_a_near_object(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    background, near_object = skimage.data.chelsea()[:150, :300], skimage.data.gravel()[:50, :50]
    left, right = background[:, :-9].copy(), background[:, 9:].copy()
    left[50:100, 200:250] = right[50:100, 110:160] = near_object[..., None]
    write_image("left.png", left)
    write_image("right.png", right)
    stereo.main(["left.png", "right.png", "--disparities", "64"])
    (suggested,) = map(int, re.findall(r"Pass --disparities (\d+)", capsys.readouterr().err))
    assert stereo_matching.select_disparities(left, right, None) == suggested
    assert stereo_matching.estimate_disparity(left, right, suggested)[75, 225] == pytest.approx(
        90, abs=0.5
    )


def test_stereo_warns_of_a_swapped_pair(capsys):
    left, right, _ = skimage.data.stereo_motorcycle()
    stereo_matching.select_disparities(right[:150], left[:150], None)
    assert "with the left image first" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("left.png", "give a left and a right image"),
        ("left.png missing.png", "No such file or directory: 'missing.png'"),
        ("left.png empty.png", "cannot read empty.png"),
        ("left.png cut.jpg", "cannot read cut.jpg"),
        ("left.png wide.png", "left.png is 121x80, wide.png is 130x80"),
        ("left.png left.png --output left.png", "would overwrite the input"),
        ("left.png left.png --disparities 0", "--disparities must be at least 1, got 0"),
        ("left.png black.png", "no pixels match"),
    ],
)
def test_stereo_reports_invalid_arguments(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, image in {
        "left.png": LEFT,
        "wide.png": PHOTO,
        "cut.jpg": LEFT,
        "black.png": 0 * LEFT,
    }.items():
        write_image(name, image)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:2000])
    (tmp_path / "empty.png").touch()
    with pytest.raises(SystemExit):
        stereo.main(arguments.split())
    assert message in capsys.readouterr().err


def test_align_and_splat_recovers_the_transform_and_the_view(tmp_path, capsys):
    align_and_splat.main(["--output", str(tmp_path / "figure.png")])
    output = capsys.readouterr().out
    for label in ("Angle", "Scale", "Shift x", "Shift y"):
        recovered, true_value = parse_numbers(output, label)
        assert recovered == pytest.approx(true_value, rel=0.02)
    error, unwarped_error = parse_numbers(output, "Mean error")
    assert error < 6 < 30 < unwarped_error
    assert cv2.imread(tmp_path / "figure.png").shape[:2] == (900, 1500)


def test_refine_box_converges(tmp_path, capsys):
    refine_box.main(["--output", str(tmp_path / "box.png")])
    output = capsys.readouterr().out
    assert parse_numbers(output, "IoU before") == [0.25]
    assert parse_numbers(output, "IoU after")[0] > 0.98
    assert cv2.imread(tmp_path / "box.png").shape[:2] == (700, 700)


@pytest.mark.slow
def test_train_flow_learns_and_exports(tmp_path, capsys):
    train_flow.main(["--steps", "40", "--output", str(tmp_path)])
    error, zero_flow_error = parse_numbers(capsys.readouterr().out, "End-point error")
    assert error < 0.6 * zero_flow_error
    frames, true_flow = next(iter(train_flow.create_dataset(train_flow.TEST_IMAGES, 96, seed=5)))
    loaded = tf.saved_model.load(tmp_path / "saved_model")
    flow = loaded.serve(list(frames))
    assert np.mean(train_flow.end_point_error(true_flow, flow)) < 0.7 * zero_flow_error
    for height, width in [(95, 87), (90, 93)]:
        flow = loaded.serve([frame[:, :height, :width] for frame in frames])
        assert (
            np.mean(train_flow.end_point_error(true_flow[:, :height, :width], flow))
            < 0.8 * zero_flow_error
        )
