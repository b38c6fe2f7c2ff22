"""The rows of docs/migrating.md, and values for their names. Peers' old Pythons run this too."""

import re

import numpy as np

from tests.paths import DATA_DIRECTORY, ROOT

PEER_OUTPUT_DIRECTORY = DATA_DIRECTORY / "peer_outputs"
_PAGE = ROOT / "docs/migrating.md"

# Addons is wrong where both `s1 > 1` and `p > 0`, so it gets no padding there.
_OPTIONS = [
    {"k": 1, "d": 2, "s1": 1, "s2": 1, "p": 2, "is_multiply": True, "method": "bilinear"},
    {"k": 3, "d": 2, "s1": 3, "s2": 2, "p": 1, "is_multiply": False, "method": "nearest"},
]


def parse_rows():
    """For each section, the pairs of the peer's call and the equivalent in this package."""
    sections = re.split(r"^## ", _PAGE.read_text("utf-8"), flags=re.MULTILINE)[1:]
    pattern = re.compile(r"^\| `(.+)` \| `(.+)` \|$", re.MULTILINE)
    return {s.partition("\n")[0]: pattern.findall(s) for s in sections if pattern.search(s)}


def _make_deformable_variables(options, height, width):
    """For maps of 12 channels, in 3 groups and 2 offset groups."""
    rng = np.random.RandomState(1)
    k, extent = options["k"], (options["k"] - 1) * options["s2"] + 1
    size = [(x + 2 * options["p"] - extent) // options["s1"] + 1 for x in (height, width)]
    locations, weights = rng.uniform(-0.2, 1.2, (2, 5, 3, 2, 4, 2)), rng.rand(2, 5, 3, 2, 4)
    arrays = {
        "offset": rng.uniform(-3, 3, (2, 4 * k * k, *size)),
        "mask": rng.rand(2, 2 * k * k, *size),
        "weight": rng.uniform(-1, 1, (3, 4, k, k)),
        "value": rng.uniform(-1, 1, (2, 30, 3, 4)),
        "locations": locations,
        "weights": weights,
        "joined_locations": locations.reshape(2, 5, 3, 8, 2),
        "joined_weights": weights.reshape(2, 5, 3, 8),
    }
    arrays = {name: np.float32(array) for name, array in arrays.items()}
    return {**arrays, "shapes": [(4, 6), (2, 3)], "point_counts": [3, 5]}


def _make_sampling_variables(options, height, width):
    rng = np.random.RandomState(2)
    matrices = np.eye(3) + rng.uniform(-1, 1, (2, 3, 3)) * [
        [0.2, 0.2, 2],
        [0.2, 0.2, 2],
        [0.01, 0.01, 0],
    ]
    arrays = {
        "volume": rng.uniform(-1, 1, (2, 2, 3, 4, 5)),
        "volume_grid": rng.uniform(-1.5, 1.5, (2, 2, 3, 4, 3)),
        "theta": rng.uniform(-1, 1, (2, 2, 3)),
        "plane": rng.uniform(-1, 1, (height, width)),
        "yx": rng.uniform(-3, 14, (2, 30)),
        "matrices": matrices,
        "homographies": matrices.reshape(2, 9)[:, :8],
        "pixels": np.stack(np.broadcast_arrays(*np.indices((height, width))[::-1], 1), -1),
    }
    is_first = options is _OPTIONS[0]
    return {
        **{name: np.float32(array) for name, array in arrays.items()},
        "padding": "reflection" if is_first else "zeros",
        "align_corners": not is_first,
    }


def generate_variables(section):
    """Yields two sets of the calls' variables. Some boxes and points are outside the map."""
    rng = np.random.RandomState(0)  # Unlike `default_rng`, the same in every NumPy.
    height, width = 10, 12

    def make_uniform(low, high, *shape):
        return rng.uniform(low, high, shape).astype(np.float32)

    def make_features(batch, channels, rows, columns):
        values = make_uniform(-1, 1, batch, channels, rows, columns)
        return values.transpose(0, 2, 3, 1).copy() if section in ("tf.image", "Addons") else values

    for options, ratio in zip(_OPTIONS, (2, -1)):  # noqa: B905
        low, indices = make_uniform(-4, 16, 5, 2), np.int32([0, 0, 1, 1, 1])
        corners = np.hstack([low, low + make_uniform(1, 16, 5, 2)])
        yield {
            **options,
            **({"p": 0} if section == "Addons" and options["s1"] > 1 else {}),
            **{name: make_features(2, 12, height, width) for name in ("x", "a", "b")},
            **_make_deformable_variables(options, height, width),
            **_make_sampling_variables(options, height, width),
            "like": make_features(2, 4, 5, 6),
            "p4": make_features(1, 2, height, width),
            "p5": make_features(1, 2, height // 2, width // 2),
            "H": height,
            "W": width,
            "rois": np.hstack([np.float32(indices)[:, None], corners]),
            "boxes": np.float32([[3, 9, 100, 70], [-150, -200, 400, 330]]),
            "unit_boxes": make_uniform(-0.2, 1.2, 5, 4),
            "indices": indices,
            "counts": np.int32([2, 3]),
            "size": (2, 3),
            "scale": 0.5,
            "ratio": ratio,
            "fill": 0.25,
            "top": 3,
            "left": 1,
            "shape": [1, -1, 4, 5],
            "offsets": [1, 2, 3, 4],
            "grid": make_uniform(-1.2, 1.2, 2, 3, 4, 2),
            "points": make_uniform(-2, 13, 2, 7, 2),
            "unit_points": make_uniform(-0.1, 1.1, 2, 7, 2),
            "flow": make_uniform(-3, 3, 2, height, width, 2),
            "coords": make_uniform(-2, 13, 2, 2, height, width),
        }
