from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import torch

from engine.datasets import Dataset, LeafBox, Sample
from engine.images.changes import tilt
from engine.images.resize import resize
from engine.preprocessing.inputs import Preprocessing
from tests.support.files import save
from train.augmentation.augment import augment, sharpen
from train.fitting.loading import Photos, draw_epoch
from train.fitting.reduced import reduced_copies
from train.recipe import AUGMENTATIONS, Recipe


@pytest.mark.parametrize("name", sorted(set(AUGMENTATIONS) - {"transplant", "scenes", "lesions", "healing"}))
def test_each_augmentation_can_be_chosen_alone(canopy, name):
    plain = augment(canopy, 224, (), np.random.default_rng(0))
    np.testing.assert_equal(plain, Preprocessing().resize(canopy))
    assert any((augment(canopy, 224, [name], np.random.default_rng(seed)) != plain).any() for seed in range(20))


def test_sharpening_adds_detail_and_no_light(canopy):
    view = Preprocessing().resize(canopy)
    sharp = sharpen(view, np.random.default_rng(0))
    assert np.diff(sharp.astype(int), axis=0).std() > 1.1 * np.diff(view.astype(int), axis=0).std()
    assert abs(sharp.mean() - view.mean()) < 1


def test_a_tilt_of_nothing_is_the_nodes_resize(canopy):
    assert np.abs(tilt(canopy, 224, 0).astype(int) - resize(canopy, 224, 224)).mean() < 1


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (480, 640)])
def test_any_photo_becomes_a_view(canopy, shape):
    for seed in range(20):
        view = augment(canopy[: shape[0], : shape[1]], 224, AUGMENTATIONS, np.random.default_rng(seed))
        assert (view.shape, view.dtype) == ((224, 224, 3), np.uint8)


def test_a_batch_depends_only_on_its_step(dataset):
    recipe = Recipe(batch_size=8)
    made = partial(Photos, recipe, [recipe.preprocessing], dataset.train, dataset.labels)
    whole = list(made().over(range(6)))
    torch.testing.assert_close(list(made().over(range(3, 6))), whole[3:], rtol=0, atol=0)
    assert not np.array_equal(*(whole[step].inputs[recipe.preprocessing] for step in (0, 3)))


def test_a_teacher_gets_the_same_views_in_its_own_way(dataset):
    recipe = Recipe(batch_size=2, visushrink=False)
    batch = Photos(recipe, [recipe.preprocessing, Preprocessing()], dataset.train, dataset.labels)[0]
    views = list(batch.inputs[recipe.preprocessing].numpy().transpose(0, 2, 3, 1).astype(np.uint8))
    np.testing.assert_equal(batch.inputs[Preprocessing()].numpy(), Preprocessing().batch_of(views))


def test_large_photos_and_crops_are_reduced_for_the_run_only(canopy, tmp_path):
    large = Sample(save(tmp_path / "large.png", cv2.resize(canopy, (2000, 1500))), "rust")
    samples = (
        large,
        replace(large, crop=LeafBox(0.5, 0.5, 0.1, 0.1)),
        Sample(save(tmp_path / "small.jpg", canopy[:99]), "rust"),
    )
    with reduced_copies(Dataset(samples, ()), 224, tmp_path / "out.bundle") as reduced:
        assert [sample.pixels(448).shape[:2] for sample in reduced.train] == [(392, 523), (200, 200), (99, 640)]
        assert reduced.train[2] == samples[2]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["large.png", "small.jpg"]


def test_classes_are_drawn_by_the_square_root_of_their_size():
    targets = np.repeat([0, 1], [900, 100])
    drawn = draw_epoch(np.bincount(targets)[targets] ** -0.5, 1000, np.random.default_rng(0))
    assert np.bincount(targets[drawn]) == pytest.approx([750, 250], abs=20)
    assert set(np.bincount(drawn)[900:]) == {2, 3}
