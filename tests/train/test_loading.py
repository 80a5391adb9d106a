import numpy as np
import pytest

from engine.datasets import read_dataset
from engine.preprocessing import Preprocessing
from train import augment
from train.loading import draw_epoch, training_batches
from train.recipe import Recipe


@pytest.mark.parametrize("change", [augment.scale, augment.rotate, augment.relight, augment.blur, augment.add_noise])
def test_each_augmentation_changes_the_picture(canopy, change):
    changed = change(canopy, np.random.default_rng(2))
    assert changed.dtype == np.uint8
    assert not np.array_equal(changed, canopy)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (480, 640)])
def test_any_photo_becomes_a_view(canopy, shape):
    for seed in range(20):
        view = augment.augment(canopy[: shape[0], : shape[1]], Preprocessing(), np.random.default_rng(seed))
        assert (view.shape, view.dtype) == ((224, 224, 3), np.uint8)


def test_a_batch_depends_only_on_its_step(drawn_set):
    arguments = read_dataset([drawn_set]), Preprocessing(), Recipe("wavelitenet", 2, 8, 1e-3, 0, False)
    whole = list(training_batches(*arguments, range(6), threads=1))
    np.testing.assert_equal(list(training_batches(*arguments, range(3, 6), threads=3)), whole[3:])
    assert not np.array_equal(whole[0][0], whole[4][0])


def test_classes_are_drawn_by_the_square_root_of_their_size():
    targets = np.repeat([0, 1], [900, 100])
    drawn = draw_epoch(targets, 1000, np.random.default_rng(0))
    assert np.bincount(targets[drawn]) == pytest.approx([750, 250], abs=20)
    assert set(np.bincount(drawn)[900:]) == {2, 3}
