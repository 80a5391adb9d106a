import cv2
import numpy as np
import pytest
import torch

from engine.datasets import Dataset, LeafBox, Sample
from engine.datasets.annotations import annotations_of
from engine.errors import TeascoutError
from tests.support.files import leaves, save
from train.augmentation.compositor import Compositor
from train.augmentation.copy_paste import lesion_of
from train.augmentation.distractors import flower, gap, stem
from train.augmentation.inpainting import inpainted
from train.augmentation.lesions import draw_blemishes, draw_lesions
from train.augmentation.outlines import canopy_outlines, leaf_outlines
from train.augmentation.pool import pool_of
from train.augmentation.scene import SOUND
from train.fitting.cells import Cells, detector_loss
from train.fitting.losses import damage_loss, likeness_loss, scene_loss, status_loss, with_hidden_damage
from train.fitting.objectives import Classifying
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
    paper, canopy, boxed, soil, dot = (leaf_outlines(sample.pixels(160), sample.leaves) for sample in samples)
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
    cured = inpainted(sick, leaf)
    assert cv2.absdiff(cured, sound)[150:250, 110:290].max() < 15
    assert np.array_equal(cured[:110], sick[:110])


def test_a_leaf_whose_damage_is_faint_or_everywhere_is_not_passed_off_as_inpainted():
    faint, _, leaf = spotted_leaf(spot=(50, 135, 72))
    assert inpainted(faint, leaf) is None
    assert inpainted(cv2.ellipse(faint, (200, 200), (90, 50), 0, 0, 360, (40, 70, 130), -1), leaf) is None


def pool(samples, *augmentations):
    return pool_of(tuple(annotations_of(samples)), augmentations)


@pytest.fixture
def true_colours(monkeypatch):
    monkeypatch.setattr("train.augmentation.compositor.retone", lambda pixels, *_: pixels)


def redness(scene):
    blue, green, red = cv2.split(scene.pixels.astype(np.float32))
    return (red > 6 * np.maximum(blue, green) + 30).astype(np.float32)


def test_a_healed_twin_is_a_healthy_picture_of_its_own(samples, tmp_path):
    samples.append(
        Sample(save(tmp_path / "spotted.png", spotted_leaf()[0]), "rust", leaves=(LeafBox(0.5, 0.5, 0.6, 0.35),))
    )
    (twin,) = pool(samples, "healing").sources[len(samples) :]
    assert (twin.label, len(pool(samples).sources)) == ("healthy", len(samples))
    assert cv2.absdiff(twin.pixels(), spotted_leaf()[1])[150:250, 110:290].max() < 20


def test_a_crop_is_called_sick_only_if_the_sick_leaf_is_in_it(samples, true_colours):
    compositor, rng = Compositor(pool(samples[:4]), 96, ()), np.random.default_rng(0)
    shown = {"rust": [], "healthy": [], "not_tea": []}
    for scene, label in (compositor.crop(1.15, rng) for _ in range(300)):
        shown[label].append(redness(scene).mean())
    assert np.quantile(shown["rust"], 0.02) > 0.05 > 0.01 > max(shown["healthy"] + shown["not_tea"])


def test_a_frame_never_calls_damage_sound_and_knows_its_leaves_lengths(samples, true_colours):
    compositor, rng = Compositor(pool(samples[:4]), 160, ()), np.random.default_rng(0)
    errors, marks = [], []
    for scene in (compositor.frame(rng) for _ in range(300)):
        red = cv2.erode(redness(scene), np.ones((5, 5))) > 0
        marks += scene.damage[red].tolist()
        if scene.shown_regions() and red.any() and red[5:-5, 5:-5].sum() == red.sum():
            errors.append(np.median(scene.leaf_px[red]) / max(cv2.minAreaRect(np.argwhere(redness(scene)))[1]))
    assert marks.count(SOUND) < 0.005 * len(marks)  # what shows through a distractor
    assert np.median(errors) == pytest.approx(1, abs=0.15)


def test_the_leaves_of_a_canopy_are_outlined_without_boxes():
    picture = cv2.resize(np.random.default_rng(0).integers(60, size=(100, 100, 3), dtype=np.uint8), (800, 800))
    for x, y in np.ndindex(4, 4):
        cv2.ellipse(picture, (100 + 200 * x, 100 + 200 * y), (80, 40), 40 * x, 0, 360, GREEN, -1)
    lengths = [outline.length_in(np.array([800, 800])) for outline in canopy_outlines(picture)]
    assert sorted(lengths)[-16:] == pytest.approx([160] * 16, rel=0.15)


@pytest.mark.parametrize("distractor", [flower, stem, gap])
def test_a_distractor_lies_at_its_place(distractor):
    for seed in range(10):
        _, opacity = distractor(leaves(seed), np.array([40.0, 110]), 40, np.random.default_rng(seed))
        assert opacity[60:, :90].sum() >= 0.7 * opacity.sum()
    assert opacity.any()


def test_a_box_needs_only_a_few_cells_to_fire_and_sound_cells_none():
    regions, unknown = torch.zeros(1, 1, 8, 8), torch.full((1, 8, 8), torch.nan)
    regions[..., :4, :4] = 1
    cells = Cells(1 - regions[:, 0], 0 * regions[:, 0], unknown, unknown, regions)

    def loss(*firing):
        maps = torch.full((1, 3, 8, 8), -12.0)
        for row, column in firing:
            maps[0, 0, row, column] = 12
        return detector_loss(maps, cells)

    assert loss((0, 0), (0, 1)) < 0.01 < 3 < min(loss(), loss((0, 0), (0, 1), (7, 7)))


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


def graft_from(picture):
    (outline,) = leaf_outlines(picture, ())
    return lesion_of(picture, outline)


def test_a_graft_takes_a_lesion_with_its_grey_middle_and_takes_no_reflection():
    shiny = cv2.circle(leaf_on((250, 200, 120)), (60, 80), 6, (150, 150, 150), -1)
    assert graft_from(shiny) is None
    graft = graft_from(cv2.circle(shiny, (60, 80), 8, PURE_RED, 4))
    taken = {tuple(pixel[:3]) for pixel in graft.pixels[graft.pixels[..., 3] > 250].tolist()}
    assert taken - {GREEN} == {PURE_RED, (150, 150, 150)}
    assert graft_from(leaf_on((250, 200, 120), PURE_RED)) is None


def test_grafts_come_out_on_healthy_leaves_and_stay_on_them():
    graft = graft_from(cv2.circle(leaf_on((250, 200, 120)), (60, 80), 10, PURE_RED, -1))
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
    recipe = PRESETS["field"].changed(size=96, batch_size=192)
    answers, regions = Classifying(dataset, recipe, dataset.labels).batches(recipe)[0].targets
    assert {tuple(answer) for answer in answers.tolist()} == {*map(tuple, np.eye(4)), (0, 0.5, 0, 0.5)}
    assert not regions[~answers[:, 1::2].any(1)].any()
    assert regions[answers[:, 3] > 0].flatten(1).any(1).all()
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
