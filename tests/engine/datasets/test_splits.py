import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from engine.datasets import Sample, read_dataset
from engine.datasets.grouping import survey
from engine.datasets.splitting import SHARES, make_splits
from tests.support.files import leaves, save


def turned(pixels, degrees):
    return cv2.warpAffine(
        pixels, cv2.getRotationMatrix2D(np.array(pixels.shape[1::-1]) / 2, degrees, 1), pixels.shape[1::-1]
    )


COPIES = {
    "mirror": lambda pixels: pixels[:, ::-1],
    "quarter turn": np.rot90,
    "tilt": lambda pixels: turned(pixels, 30),
    "darker": lambda pixels: pixels // 2,
    "smaller": lambda pixels: cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "noisy": lambda pixels: cv2.add(pixels, np.random.default_rng(0).normal(0, 10, pixels.shape), dtype=cv2.CV_8U),
}


def everything(dataset):
    return dataset.train + dataset.val + dataset.test


def test_without_splits_it_is_six_two_two_and_always_the_same(tmp_path):
    for seed in range(40):
        save(tmp_path / "a" / ("healthy", "茶饼病")[seed % 2] / f"{seed}.jpg", leaves(seed))
    dataset, moved = (
        read_dataset([root]) for root in (tmp_path / "a", shutil.copytree(tmp_path / "a", tmp_path / "b"))
    )
    assert dataset.counts() == {label: {"train": 12, "val": 4} for label in ("healthy", "茶饼病")}
    assert [sample.path.name for sample in dataset.test] == [sample.path.name for sample in moved.test]


def test_what_a_parent_trained_on_stays_in_train_when_photos_are_added(starter, tmp_path):
    def parts(count, *parents):
        for seed in range(count):
            save(tmp_path / "rust" / f"{seed}.jpg", leaves(seed, 64))
        dataset = read_dataset([tmp_path], *parents)
        return {split: {sample.digest for sample in getattr(dataset, split)} for split in ("train", "val")}

    first = parts(30)
    record = {"digests": {split: " ".join(own) for split, own in first.items()}}
    parent = replace(starter, classifier=replace(starter.classifier, training=record))
    later = parts(35, parent)
    assert (first["train"] < later["train"], first["val"] < later["val"]) == (True, True)


def test_copies_are_found_among_more_photos_than_are_compared_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("engine.datasets.grouping.MOST_COMPARED", 8)
    paths = [save(tmp_path / f"{n}.png", np.rot90(leaves(n % 10), n // 10)) for n in range(20)]
    assert len({sample.group for sample in survey([Sample(path, "leaf") for path in paths]).samples}) <= 12


def test_changed_copies_of_real_photos_stay_with_them(data, tmp_path):
    originals = sorted(data.glob("sickness/train/*/UNADJ*.jpg"))[::8][: 5 * len(COPIES)]
    changes = [*COPIES.values()] * 5
    copies = [
        save(tmp_path / f"{index}.jpg", change(cv2.imread(str(path))))
        for index, (path, change) in enumerate(zip(originals, changes, strict=False))
    ]
    groups = [sample.group for sample in survey([Sample(path, "leaf") for path in originals + copies])[0]]
    assert groups[: len(copies)] == groups[len(copies) :]
    assert len(set(groups)) > 0.85 * len(originals) > 15


def test_names_times_and_a_manifest_make_groups(tmp_path):
    names = ["a", "a_rot90", "a - Copy (2)", "b_jpg.rf.0f", "b_jpg.rf.1e", "c", "d", "e", "f", "g (1)", "g (2)", "h"]
    names += ["black_rot_90", "black_rot_180", "leaf_aug12", "leaf_aug13"]
    for seed, name in enumerate(names):
        exif = Image.Exif()
        if second := {"c": 10, "d": 11, "h": 30}.get(name):
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2026:05:01 09:00:{second}"
        (tmp_path / "rust").mkdir(exist_ok=True)
        Image.fromarray(leaves(seed)).save(tmp_path / "rust" / f"{name}.jpg", exif=exif)
    (tmp_path / "manifest.csv").write_text("path,group\nrust/e.jpg,1\nrust/f.jpg,1\nrust/h.jpg,\n")
    groups = {sample.path.stem: sample.group for sample in everything(read_dataset([tmp_path]))}
    first_seen = list(dict.fromkeys(groups[name] for name in names))
    assert [first_seen.index(groups[name]) for name in names] == [0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 10]


def test_given_splits_are_kept_and_what_is_wrong_is_named(tmp_path, caplog):
    for name, seed in (("train/rust/1", 1), ("train/rust/2", 2), ("train/mite/2", 2), ("val/rust/3", 3)):
        save(tmp_path / f"{name}.jpg", leaves(seed))
    save(tmp_path / "test/rust/4.jpg", leaves(1)[::-1])
    for name in ("val/rust/cut.jpg", "test/rust/cut.jpg"):
        (tmp_path / name).write_bytes(b"\xff\xd8")
    dataset = read_dataset([tmp_path])
    assert [len(part) for part in (dataset.train, dataset.val, dataset.test)] == [3, 1, 1]
    assert (dataset.left_out, dataset.made_splits) == (1, False)
    assert [sample.path.name for sample in dataset.twins] == ["4.jpg"]
    for said in ("1 pairs of copies", "rust/1.jpg and", "rust/4.jpg", "1 photos are filed under more", "val/rust/cut"):
        assert said in caplog.text


def test_beside_a_test_part_validation_comes_from_train(tmp_path):
    for seed in range(10):
        save(tmp_path / ("train" if seed < 8 else "test") / "rust" / f"{seed}.jpg", leaves(seed))
    dataset = read_dataset([tmp_path])
    assert (len(dataset.train), len(dataset.val), [s.path.stem for s in dataset.test]) == (6, 2, ["8", "9"])


def grouped(sizes):
    groups = [group for group, size in enumerate(sizes) for _ in range(size)]
    return [Sample(Path(str(n)), "ab"[group % 2], group=str(group), digest=str(n)) for n, group in enumerate(groups)]


@given(st.lists(st.integers(2, 12), min_size=12, max_size=60))
def test_no_group_is_ever_divided(sizes):
    placed = make_splits(samples := grouped(sizes), SHARES, ())
    assert [replace(sample, split=None) for sample in placed] == samples
    assert len({(sample.group, sample.split) for sample in placed}) == len(sizes)
    for label in "ab":
        counts = Counter(sample.split for sample in placed if sample.label == label)
        for split, share in SHARES.items():
            assert counts[split] == pytest.approx(share * counts.total(), abs=max(sizes))


def test_a_copy_of_a_placed_photo_follows_it():
    samples = grouped([1] * 10)
    assert make_splits(samples, SHARES, [replace(samples[0], split="test")])[0].split == "test"


def test_a_class_that_is_one_burst_is_cut_in_order(caplog):
    assert [s.split for s in make_splits(grouped([30]), SHARES, ())][:18] == ["train"] * 18
    assert "a is one burst" in caplog.text
