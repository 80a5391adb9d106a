from pathlib import Path

import numpy as np
import pytest

from engine.datasets import Dataset, LeafBox, Sample, list_sources
from engine.datasets.annotations import annotations_of
from engine.datasets.label_tables import write_label_table
from engine.errors import DataError
from tests.support.files import save, touch


def listed(*sources):
    return [sample for samples in list_sources(sources) for sample in samples]


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def test_sets_are_pooled_by_class_whatever_the_spelling(tmp_path):
    first = touch(tmp_path / "a", "Train/Healthy/1.jpg", "Train/Leaf Rust/1.jpg", "valid/leaf_rust/1.jpg")
    second = touch(tmp_path / "b", "train/Not Tea/1.jpg", "train/LEAF RUST/1.jpg", "val/healthy/1.jpg", "TEST/茶/1.jpg")
    dataset = Dataset.of(listed(first, second, first))
    assert dataset.counts() == {
        "Leaf Rust": {"train": 2, "val": 1},
        "healthy": {"train": 1, "val": 1},
        "not_tea": {"train": 1, "val": 0},
    }
    assert [sample.label for sample in dataset.test] == ["茶"]


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ((), "no such folder"),
        (("1.jpg",), "no class folders"),
        (("farm/train/rust/1.jpg", "farm/test/rust/1.jpg"), "farm: holds test"),
        (("train/rust/1.jpg", "val/rust/1.jpg", "valid/rust/1.jpg"), "both val and valid"),
        (("images/1.jpg", "labels/1.txt"), "needs both box files and a data.yaml"),
    ],
)
def test_unusable_layouts_are_named(tmp_path, names, reason):
    with pytest.raises(DataError, match=reason):
        listed(touch(tmp_path / "data", *names))


def test_other_ways_to_name_splits(tmp_path):
    touch(tmp_path, "training_set/rust/1.jpg", "test_set/rust/2.jpg")
    for sources in ([tmp_path], [tmp_path / "training_set", tmp_path / "test_set"]):
        assert [(sample.label, sample.split) for sample in listed(*sources)] == [("rust", "train"), ("rust", "test")]


def test_a_manifest_of_absolute_paths_serves_a_relative_folder_and_its_parts(tmp_path, monkeypatch):
    written(
        touch(tmp_path, "set/test/rust/1.jpg") / "set/manifest.csv", f"path,group\n{tmp_path}/set/test/rust/1.jpg,7"
    )
    monkeypatch.chdir(tmp_path)
    assert [listed(Path(source))[0].group[-2:] for source in ("set", "set/test")] == [":7", ":7"]


def test_photos_outside_the_classes_are_reported(tmp_path, caplog):
    touch(tmp_path, "Training/rust/1.jpg", "Training/2.jpg", "Training/mite/a.txt", "Testing/1.jpg", "blight/1.jpg")
    assert [sample.label for sample in listed(tmp_path)] == ["rust"]
    for warning in ("blight is left out", "1 pictures are left out", "mite has no pictures", "Testing is left out"):
        assert warning in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nrow 1/IMG_1.jpg,茶 rust\nrow 2/IMG_2.jpg,healthy\n",
        "\ufeffSurvey, May\r\n\r\nClass;Notes;File Name\r\n茶 rust;a, b;row 1\\img_1.JPG\r\n;;\r\nHealthy;;IMG_2\r\n",
        'sep=\t\n"Image"\t"Disease"\nC:\\Users\\x\\row 1\\IMG_1.jpg\t 茶 rust \r./row 2/IMG_2.jpg\tHEALTHY',
        "path,label\nIMG_1.jpg,茶 rust\nIMG_1.jpg,茶_RUST\nIMG_2.jpg,healthy\nIMG_3.jpg,\n",
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(tmp_path, text):
    touch(tmp_path, "row 1/IMG_1.jpg", "row 2/IMG_2.jpg")
    assert listed(written(tmp_path / "labels.CSV", text)) == [
        Sample(tmp_path / "row 1/IMG_1.jpg", "茶 rust"),
        Sample(tmp_path / "row 2/IMG_2.jpg", "healthy"),
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a/1.jpg,rust\n", "names the columns path,label"),
        ("path,label\n1.jpg,rust\n", "line 2: 1.jpg could be"),
        ("path,label\nc/1.jpg,rust\n", "none of its photos exist"),
        ("path,label\na/1.jpg,rust\na/1.jpg,mite\n", "line 3: a/1.jpg is rust further up"),
        ("path,label,split\na/1.jpg,rust,dev\n", "line 2: the split 'dev'"),
        ("path,label\na/1.jpg,brûlure\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ('path,label\na/1.jpg,"rust\nb/1.jpg,mite\n', "stray quotation mark"),
    ],
)
def test_a_bad_table_is_named(tmp_path, text, reason):
    with pytest.raises(DataError, match=reason):
        listed(written(touch(tmp_path, "a/1.jpg", "b/1.jpg") / "labels.csv", text))


def test_a_written_table_holds_no_formula_and_reads_back(tmp_path):
    samples = [Sample(touch(tmp_path, name) / name, name[:-4], "val") for name in ("=1+1.jpg", "'@x.jpg", "茶.jpg")]
    write_label_table(table := tmp_path / "split.csv", samples)
    assert "'=1+1.jpg,'=1+1,val" in table.read_text("utf-8-sig")
    assert listed(table) == samples


@pytest.mark.parametrize(
    "text",
    [
        "path,label,cx,cy,w,h\ntrain/茶/1.jpg,茶,0.5,0.5,0.2,0.4\n",
        "path;cx;cy;w;h\ntrain/茶/1.jpg;0,5;0,5;0,2;0,4",
        "\ufeffLeaf boxes\r\n\r\nCX, CY, W, H, Path\r\n0.5, 0.5, 0.2, 0.4, train\\茶\\1.jpg\r\n,,,,\r\n",
    ],
)
def test_leaf_boxes_are_read_as_people_save_them(tmp_path, text):
    written(touch(tmp_path, "train/茶/1.jpg", "train/茶/2.jpg") / "boxes.csv", text)
    assert [sample.leaves for sample in listed(tmp_path)] == [((0.5, 0.5, 0.2, 0.4),), ()]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("file,x,y\n", "names the columns"),
        ("path,cx,cy,w,h\ntrain/a/1.jpg,320,240,50,50\n", "line 2"),
        ("path,cx,cy,w,h\n2.jpg,0.5,0.5,0.2,0.4\n", "none of its photos exist"),
    ],
)
def test_bad_leaf_boxes_are_named(tmp_path, text, reason):
    written(touch(tmp_path, "train/a/1.jpg") / "boxes.csv", text)
    with pytest.raises(DataError, match=reason):
        listed(tmp_path)


BOXES = "1 0.5 0.5 0.2 0.4\r\n\r\n0.0 0.25 0.25 0.75 0.25 0.75 0.5\n1 0.5 0.5 0 0.1"


@pytest.mark.parametrize(
    ("files", "photo", "split"),
    [
        ({"data.yaml": "train: ../x\nnames: [no, 茶 rust]", "valid/labels/1.txt": BOXES}, "valid/images/1.JPG", "val"),
        ({"tea.yml": "names:\n  0: no\n  1: 茶 rust", "labels/train/1.txt": BOXES}, "images/train/1.png", "train"),
        ({"classes.txt": "\ufeffno\r\n茶 rust\r\n", "1.txt": BOXES}, "1.jpg", None),
        ({"a.yaml": "path: x\ntrain: [a]\nnames: [no, 茶 rust]", "x/a/1.txt": BOXES}, "x/a/1.jpg", "train"),
        ({"a.yaml": "train: a\nval: a\nnames: [no, 茶 rust]", "a/1.txt": BOXES}, "a/1.jpg", None),
        ({"obj.names": "no\n茶 rust", "Validation.txt": "data/a/1.jpg", "a/1.txt": BOXES}, "a/1.jpg", "val"),
        ({"labels/val2017/classes.txt": "no\n茶 rust", "labels/val2017/1.txt": BOXES}, "images/val2017/1.jpg", "val"),
        ({"a.yaml": "test: t.txt\nnames: [no, 茶 rust]", "t.txt": "/x/1.jpg", "1.txt": BOXES}, "1.jpg", "test"),
    ],
)
def test_each_yolo_box_is_a_sample(tmp_path, files, photo, split):
    for name, text in files.items():
        written(tmp_path / name, text)
    assert listed(touch(tmp_path, photo, "images/background.jpg")) == [
        Sample(tmp_path / photo, "茶 rust", split, crop=LeafBox(0.5, 0.5, 0.2, 0.4)),
        Sample(tmp_path / photo, "no", split, crop=LeafBox(0.5, 0.375, 0.5, 0.25)),
    ]


@pytest.mark.parametrize(
    ("row", "reason"),
    [("0 320 240 50 50", "as shares"), ("rust .5 .5 .1 .1", "a class number"), ("1 .5 .5 .1 .1", "1 has no name")],
)
def test_a_bad_yolo_row_is_named(tmp_path, row, reason):
    written(tmp_path / "classes.txt", "rust")
    written(touch(tmp_path, "1.jpg") / "1.txt", f"\n{row}")
    with pytest.raises(DataError, match=f"1.txt, line 2: .*{reason}"):
        listed(tmp_path)


@pytest.mark.parametrize(("cy", "top"), [(0.25, 40), (0, 0)])
def test_a_box_is_cropped_as_a_square_inside_the_picture(tmp_path, canopy, cy, top):
    pixels = Sample(save(tmp_path / "1.png", canopy), "rust", crop=LeafBox(0.5, cy, 0.25, 0.25)).pixels(448)
    np.testing.assert_equal(pixels, canopy[top : top + 160, 240:400])


def labels_in(root, *files, named=""):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    return {sample.label for sample in list_sources([root / named], ["rust"])[0]}


@pytest.mark.parametrize("name", ["Healthy leaves", "Tea___healthy", "healthy-tea-leaf"])
def test_healthy_leaves_are_not_taken_for_a_disease(tmp_path, name):
    assert labels_in(tmp_path, f"{name}/1.jpg", "unhealthy leaves/1.jpg") == {"healthy", "unhealthy leaves"}
    assert labels_in(tmp_path, named=name) == {"healthy"}


def test_a_folder_of_healthy_photos_can_be_named_itself(tmp_path):
    assert labels_in(tmp_path, "Healthy/1.jpg", named="Healthy") == {"healthy"}


@pytest.mark.parametrize("inner", ["Healthy", "mite"])
def test_the_folder_above_a_set_is_not_read_as_one_class(tmp_path, inner):
    with pytest.raises(DataError, match=inner):
        labels_in(tmp_path, f"photos/{inner}/1.jpg", "photos/blight/1.jpg")


def test_a_known_class_may_be_alone_and_sorted_by_day(tmp_path):
    assert labels_in(tmp_path, "Rust/monday/1.jpg", "Rust/friday/1.jpg") == {"rust"}


def test_a_boxed_picture_is_healthy_only_if_its_folder_or_its_row_says_so(tmp_path, caplog):
    touch(tmp_path, "train/a.jpg", "train/b.jpg", "train/unlisted.jpg", "train/healthy/c.jpg", "val/d.jpg")
    rows = [
        "train/a.jpg,Damage,.5,.5,.1,.1",
        "train/a.jpg,minor,.2,.2,.1,.1",
        "train/b.jpg,,,,,",
        "val/d.jpg,dead,.5,.5,.2,.2",
    ]
    (tmp_path / "boxes.csv").write_text("\n".join(["path,label,cx,cy,w,h", *rows]))
    found = {
        one.path.name: (one.label, [box.label for box in one.boxes])
        for one in annotations_of(list_sources([tmp_path])[0])
    }
    assert found == {
        "a.jpg": (None, ["damage", None]),
        "b.jpg": ("healthy", []),
        "c.jpg": ("healthy", []),
        "d.jpg": (None, [None]),
    }
    assert "1 pictures are left out" in caplog.text


def test_an_empty_yolo_file_means_healthy_and_a_missing_one_means_nothing(tmp_path):
    touch(tmp_path, "images/a.jpg", "images/b.jpg", "images/c.jpg", "labels/a.txt", "labels/b.txt")
    (tmp_path / "classes.txt").write_text("rust")
    (tmp_path / "labels/a.txt").write_text("0 .5 .5 .2 .2")
    assert {(one.path.name, one.label) for one in list_sources([tmp_path])[0]} == {
        ("a.jpg", "rust"),
        ("b.jpg", "healthy"),
    }
