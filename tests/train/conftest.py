import pytest

from engine.datasets import read_dataset
from tests.support.files import leaves, save
from train.pipeline import train_bundle
from train.recipe import Recipe


@pytest.fixture(scope="session")
def drawn_set(tmp_path_factory):
    """Two classes that a few steps can tell apart: green canopy, and the same with red and green swapped."""
    root = tmp_path_factory.mktemp("drawn")
    for seed in range(40):
        label, channels = (("Healthy", [0, 1, 2]), ("赤 rust", [0, 2, 1]))[seed % 2]
        save(root / label / f"{seed // 2}.jpg", leaves(seed)[..., channels])
    return root


@pytest.fixture(scope="session")
def dataset(drawn_set):
    return read_dataset([drawn_set])


@pytest.fixture(scope="session")
def small_recipe():
    return Recipe("wavelitenet:layout=22321", epochs=8, batch_size=8, learning_rate=3e-3, size=64, pretrained=False)


@pytest.fixture(scope="session")
def small(dataset, small_recipe, tmp_path_factory):
    """The path of a trained bundle that is quick to run."""
    train_bundle(dataset, path := tmp_path_factory.mktemp("small") / "small.bundle", small_recipe)
    return path
