import pytest

from tests.support.office import open_office


@pytest.fixture
def office(tmp_path):
    with open_office(tmp_path / "office") as opened:
        yield opened
