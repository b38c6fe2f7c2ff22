"""Locations in the checkout."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = ROOT / "tests/data"
