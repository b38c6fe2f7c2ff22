"""The test suite. `table.py` lists the operator families that the common tests cover."""
