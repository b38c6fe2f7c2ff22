import pytest

from tests.fixtures import *  # noqa: F403
from tests.integration.mock_driver import compile_driver


@pytest.fixture(scope="session")
def driver_library(tmp_path_factory):
    return compile_driver(tmp_path_factory.mktemp("driver"))
