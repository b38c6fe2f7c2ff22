"""Each call in docs/migrating.md reproduces the recorded output of the other library."""

import numpy as np
import pytest
import tensorflow as tf

import tf_vision_ops as tvo
from tests.integration import migration
from tests.tolerances import assert_close

ROWS = [(section, *row) for section, rows in migration.parse_rows().items() for row in rows]


def test_every_recorded_library_has_its_section():
    assert {path.stem for path in migration.PEER_OUTPUT_DIRECTORY.iterdir()} == set(
        migration.parse_rows()
    )


@pytest.mark.parametrize(
    ("section", "peer_call", "equivalent_call"), ROWS, ids=[row[1] for row in ROWS]
)
def test_call_matches_the_recorded_output(section, peer_call, equivalent_call):
    scope = {"tf": tf, "tvo": tvo, "nchw": {"data_format": "channels_first"}}
    with np.load(migration.PEER_OUTPUT_DIRECTORY / f"{section}.npz") as recorded:
        for i, variables in enumerate(migration.generate_variables(section)):
            assert_close(
                eval(equivalent_call, {**scope, **variables}),
                recorded[f"{peer_call} #{i}"],
                "float32",
            )
