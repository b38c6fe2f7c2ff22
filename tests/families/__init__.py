"""Test problems, in one module per operator family. `tests/table.py` describes their contents."""
