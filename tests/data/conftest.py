import pytest

from tests.data.evaluation import RELEASES
from tests.data.requests.desk import Desk


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path) as desk:
        yield desk


@pytest.fixture(autouse=True)
def _rows_are_released():
    yield
    while RELEASES:
        RELEASES.pop()()
