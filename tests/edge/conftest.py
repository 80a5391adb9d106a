import pytest

from tests.support.spotter import canopy_with, write_pan, write_spotter


@pytest.fixture(scope="session")
def spotter(tmp_path_factory):
    return write_spotter(tmp_path_factory.mktemp("spotter") / "spotter.bundle")


@pytest.fixture
def patrol(tmp_path):
    """4.9 s along a row with three lesions."""
    return write_pan(tmp_path / "row3.mp4", canopy_with([(500, 100), (1300, 250), (2100, 180)], width=2560))
