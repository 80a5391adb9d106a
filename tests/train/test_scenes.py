from collections import Counter

import cv2
import numpy as np
import pytest
import torch

from engine.datasets import Dataset, LeafBox, Sample
from engine.errors import TeascoutError
from tests.support.files import leaves, save
from train.augmentation.compositor import Stage
from train.augmentation.copy_paste import graft_of
from train.augmentation.inpainting import faded, healed
from train.augmentation.lesions import draw_blemishes, draw_lesions
from train.augmentation.outlines import outlines_of
from train.augmentation.pool import cast_of
from train.fitting.loading import Batches
from train.fitting.losses import damage_loss, likeness_loss, scene_loss, status_loss, with_hidden_damage
from train.recipe import PRESETS, Recipe

GREEN, PURE_RED = (50, 140, 60), (0, 0, 255)


def leaf_on(ground, colour=GREEN, centre=(80, 80)):
    picture = np.empty((160, 160, 3), np.uint8)
    picture[:] = ground
    return cv2.ellipse(picture, centre, (45, 22), 0, 0, 360, colour, -1)


@pytest.fixture
def samples(tmp_path):
    soil = np.random.default_rng(0).integers(60, 120, (160, 160, 1)) + np.array([0, 10, 50])
    box = (LeafBox(0.3, 0.2, 0.58, 0.3),)
    return [
        Sample(save(tmp_path / "paper.png", leaf_on((250, 200, 120))), "healthy"),
        Sample(save(tmp_path / "canopy.png", leaves(0)), "healthy"),
        Sample(save(tmp_path / "boxed.png", leaf_on(soil, PURE_RED, (48, 32))), "rust", leaves=box),
        Sample(save(tmp_path / "soil.png", soil.astype(np.uint8)), "not_tea"),
        Sample(save(tmp_path / "dot.png", leaves(1)[:1, :1]), "mite"),
    ]


def test_leaves_are_outlined_on_paper_and_in_boxes_and_nowhere_else(samples):
    paper, canopy, boxed, soil, dot = map(outlines_of, samples)
    assert canopy == soil == dot == []
    for (outline,), is_plucked in ((paper, True), (boxed, False)):
        assert outline.is_plucked == is_plucked
        assert cv2.contourArea(np.float32(160 * outline.edge)) == pytest.approx(np.pi * 45 * 22, 0.12)


def spotted_leaf(spot=(40, 70, 130)):
    """On textured canopy with a twig; and the same without its spots."""
    grain = np.random.default_rng(0).integers(8, size=(400, 400, 1))
    sound = cv2.ellipse(np.add(grain, (30, 80, 35)).astype(np.uint8), (200, 200), (120, 70), 0, 0, 360, GREEN, -1)
    sick = cv2.line(sound, (0, 20), (399, 40), (40, 70, 130), 4).copy()
    for x in range(130, 280, 24):
        cv2.circle(sick, (x, 180 + x % 45), 5, spot, -1)
    return sick, sound, cv2.ellipse(np.zeros((100, 100), np.float32), (50, 50), (30, 17), 0, 0, 360, 1, -1)


def test_healing_takes_the_spots_and_leaves_every_pixel_away_from_the_leaf():
    sick, sound, leaf = spotted_leaf()
    cured = healed(sick, leaf)
    assert cv2.absdiff(cured, sound)[150:250, 110:290].max() < 15
    assert np.array_equal(cured[:110], sick[:110])
    for seed in range(20):
        assert cv2.norm(faded(sick, cured, np.random.default_rng(seed)), cured) > 0.5 * cv2.norm(sick, cured)


def test_a_leaf_whose_damage_is_faint_or_everywhere_is_not_passed_off_as_healed():
    faint, _, leaf = spotted_leaf(spot=(50, 135, 72))
    assert healed(faint, leaf) is None
    assert healed(cv2.ellipse(faint, (200, 200), (90, 50), 0, 0, 360, (40, 70, 130), -1), leaf) is None


def test_a_healed_twin_is_drawn_as_a_healthy_photo_of_its_own(samples, tmp_path):
    box = (LeafBox(0.5, 0.5, 0.6, 0.35),)
    samples.append(Sample(save(tmp_path / "spotted.png", spotted_leaf()[0]), "rust", leaves=box))
    with_twin, without = (cast_of(tuple(samples), 192, chosen) for chosen in (("healing",), ()))
    assert len(with_twin.weights()) == len(without.weights()) + 1 == len(samples) + 1
    assert with_twin.weights().sum() == pytest.approx(without.weights().sum())
    stage = Stage(with_twin, 96, ())
    assert {stage.scene(len(samples), np.random.default_rng(seed)).label for seed in range(20)} == {"healthy"}


def test_a_scene_is_called_sick_only_if_the_sick_leaf_is_in_it(samples):
    stage, labels = Stage(cast_of(tuple(samples), 192, ()), 96, ()), Counter()
    for seed in range(400):
        scene = stage.scene(2, np.random.default_rng(seed))
        blue, green, red = cv2.split(scene.pixels.astype(np.float32))
        is_red = red > 1.9 * np.maximum(blue, green) + 10
        labels[scene.label] += 1
        if scene.label == "rust":
            assert is_red[scene.leaves > 0.5].mean() > 0.5
        else:
            assert is_red.mean() < 0.05
    assert labels["rust"] > labels["healthy"] > 0


def test_leaves_in_front_never_hide_the_damage_that_a_scene_is_named_for(samples, monkeypatch):
    monkeypatch.setattr("train.augmentation.compositor.CROWDED_IN_FRONT", 1)
    stage = Stage(cast_of(tuple(samples), 192, ()), 96, ())
    scenes = [stage.scene(2, np.random.default_rng(seed)) for seed in range(100)]
    shown = [scene.pixels[scene.leaves > 0.5].mean(0) for scene in scenes if scene.label == "rust"]
    assert len(shown) > 50
    assert all(red > 2 * green for _, green, red in shown)


def test_lesions_stay_on_the_leaf_and_can_be_seen():
    view, drawn = leaf_on(200), 0
    leaf = (view[..., 0] == GREEN[0]).astype(np.float32)
    for seed in range(40):
        if result := draw_lesions(view, leaf, (), np.random.default_rng(seed)):
            changed = (result[0] != view).any(2)
            assert not changed[leaf == 0].any()
            assert changed[result[1] > 0].mean() > 0.9
            drawn += 1
    assert drawn > 30
    assert draw_lesions(view, 0 * leaf, (), np.random.default_rng(0)) is None


def graft_from(picture, tmp_path):
    (outline,) = outlines_of(Sample(save(tmp_path / "donor.png", picture), "rust"))
    return graft_of(picture, outline)


def test_a_graft_takes_a_lesion_with_its_grey_middle_and_takes_no_reflection(tmp_path):
    shiny = cv2.circle(leaf_on((250, 200, 120)), (60, 80), 6, (150, 150, 150), -1)
    assert graft_from(shiny, tmp_path) is None
    graft = graft_from(cv2.circle(shiny, (60, 80), 8, PURE_RED, 4), tmp_path)
    taken = {tuple(pixel[:3]) for pixel in graft.pixels[graft.pixels[..., 3] > 250].tolist()}
    assert taken - {GREEN} == {PURE_RED, (150, 150, 150)}
    assert graft_from(leaf_on((250, 200, 120), PURE_RED), tmp_path) is None


def test_grafts_come_out_on_healthy_leaves_and_stay_on_them(tmp_path):
    graft = graft_from(cv2.circle(leaf_on((250, 200, 120)), (60, 80), 10, PURE_RED, -1), tmp_path)
    view, grafted = leaf_on(200), 0
    leaf = (view[..., 0] == GREEN[0]).astype(np.float32)
    for pixels, _ in filter(None, (draw_lesions(view, leaf, [graft], np.random.default_rng(n)) for n in range(40))):
        assert np.array_equal(pixels[leaf == 0], view[leaf == 0])
        grafted += ((pixels[..., :2] == 0).all(2) & (pixels[..., 2] > 150)).any()
    assert 8 < grafted < 32


def test_every_blemish_is_smaller_than_every_lesion():
    view = cv2.resize(leaf_on(200), (448, 448), interpolation=cv2.INTER_NEAREST)
    leaf, rngs = (view[..., 0] == GREEN[0]).astype(np.float32), [np.random.default_rng(seed) for seed in range(30)]
    blemished = [draw_blemishes(view, leaf, rng) for rng in rngs]
    sick = [drawn[0] for rng in rngs if (drawn := draw_lesions(view, leaf, (), rng))]
    small, large = ([(cv2.absdiff(one, view).max(2) > 14).sum() for one in kind] for kind in (blemished, sick))
    assert 0 < np.median(small) <= max(small) < min(large)


def test_hidden_damage_moves_a_share_of_healthy_to_the_diseases_as_they_stand():
    chances, is_damage, is_healthy = torch.tensor([[0.5, 0.3, 0.1, 0.1], [0, 1, 1, 0], [1, 0, 0, 0]])
    labelled = with_hidden_damage(chances[None].log(), is_damage, is_healthy, 0.2).softmax(1)
    assert labelled[0].tolist() == pytest.approx([0.4, 0.375, 0.125, 0.1])
    assert with_hidden_damage(chances[None].log(), is_damage, 0 * is_healthy, 0.2).exp()[0] == pytest.approx(chances)


def test_a_false_alarm_costs_more_than_a_miss_and_a_hopeless_miss_stops_pulling():
    def pull(lead, answer):
        logits = torch.tensor([[0.0, lead]], requires_grad=True)
        is_healthy, is_damage = torch.eye(2)
        scene_loss(logits, torch.eye(2)[[answer]], is_damage, is_healthy, 0).backward()
        return logits.grad.abs().max()

    assert pull(3, 0) > 2 * pull(-1, 1) > 20 * pull(-8, 1)


def test_drawn_damage_has_no_name_and_only_damage_has_a_region(samples):
    dataset = Dataset(tuple(samples), ())
    assert dataset.labels == ("healthy", "mite", "not_tea", "rust")
    batch = Batches(dataset, PRESETS["field"].changed(size=64, batch_size=96))[0]
    assert {tuple(answer) for answer in batch.answers.tolist()} == {*map(tuple, np.eye(4)), (0, 0.5, 0, 0.5)}
    assert batch.regions.flatten(1).any(1).tolist() == batch.answers[:, 1::2].any(1).tolist()
    with pytest.raises(TeascoutError, match="add scenes"):
        Recipe(augmentations=("lesions",))


def test_any_disease_is_a_right_status_for_another():
    logits, is_damage = torch.tensor([[0.0, 30, 0]]), torch.tensor([0.0, 1, 1])
    losses = status_loss(logits.expand(3, 3), torch.eye(3), is_damage).tolist()
    assert losses == pytest.approx([30, 0, 0], abs=0.01)


def test_the_map_is_held_to_its_region():
    region = torch.zeros(1, 1, 4, 4)
    region[..., :2, :2] = 1
    inside, outside = torch.full((2, 1, 1, 2, 2), -20.0)
    inside[..., 0, 0] = outside[..., 1, 1] = 20
    assert damage_loss(inside, region) < 0.01 < 30 < damage_loss(outside, region)


def test_likeness_asks_for_the_teachers_neighbours_and_not_its_axes():
    taught, other = torch.randn(2, 16, 8, generator=torch.manual_seed(0))
    assert likeness_loss(3 * taught.flip(1) + 1, taught) < 1e-4 < 0.5 < likeness_loss(other, taught)
