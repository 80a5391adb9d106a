import os
from pathlib import Path

import cv2
import platformdirs
import pytest
from hypothesis import settings

from engine import Diagnoser
from engine.bundle import Bundle
from engine.datasets import read_dataset
from engine.images.drawing import draw_canopy
from tests.support.files import save, small_close_up

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("TEASCOUT_DATA"):
        pytest.skip("needs the real photos: set TEASCOUT_DATA")
    return Path(os.environ["TEASCOUT_DATA"]).resolve()


@pytest.fixture(scope="session")
def canopy():
    picture = draw_canopy(640, 480, seed=11, spotted_from_x=320)
    picture.flags.writeable = False
    return picture


@pytest.fixture(scope="session")
def starter():
    return Bundle.load()


@pytest.fixture(scope="session")
def diagnoser(starter):
    with Diagnoser(starter) as opened:
        yield opened


@pytest.fixture
def photos(tmp_path, canopy):
    folder = tmp_path / "photos"
    folder.mkdir()
    for index in range(5):
        cv2.imwrite(str(folder / f"IMG_{index}.jpg"), canopy[:, 40 * index : 40 * index + 480])
    return folder


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Engines and preferences go to a folder of the test's own. The ImageNet weights stay where they are."""
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(platformdirs.user_cache_path("huggingface"))))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
    return folder / "teascout"


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    """A node in a test neither uses the user's state nor delivers to a dashboard that runs on this machine."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("TEASCOUT_DASHBOARD", "none")


@pytest.fixture(scope="session")
def drawn_set(tmp_path_factory):
    """Two classes that a few steps can tell apart."""
    root = tmp_path_factory.mktemp("drawn")
    for seed in range(40):
        label, look = (("Healthy", "healthy"), ("赤 rust", "red_rust"))[seed % 2]
        save(root / label / f"{seed // 2}.jpg", small_close_up(look, seed))
    return root


@pytest.fixture(scope="session")
def dataset(drawn_set):
    return read_dataset([drawn_set])


@pytest.fixture(scope="session")
def small_recipe():
    from train.recipe import Recipe

    return Recipe("wavelitenet:layout=22321", epochs=8, batch_size=8, learning_rate=3e-3, size=64, pretrained=False)


@pytest.fixture(scope="session")
def small(dataset, small_recipe, tmp_path_factory):
    """The path of a trained bundle that is quick to run."""
    from train.pipeline import train_bundle  # the tests for JetPack have no torch

    train_bundle(dataset, path := tmp_path_factory.mktemp("small") / "small.bundle", small_recipe)
    return path
