import pytest

from engine.datasets import read_dataset
from engine.errors import DataError
from engine.folders import find_pictures


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_pictures_are_found_in_natural_order_without_hidden_ones(tmp_path):
    hidden = ("._IMG_2.JPG", ".thumbnails/a.jpg", "__MACOSX/b.jpg", "notes.txt")
    touch(tmp_path, "IMG_10.jpg", "IMG_2.JPG", "row/茶.HEIC", *hidden)
    (tmp_path / "row" / "loop").symlink_to(tmp_path)
    (tmp_path / "knot").symlink_to("knot")
    found = [str(path.relative_to(tmp_path)) for path in find_pictures(tmp_path)]
    assert found == ["IMG_2.JPG", "IMG_10.jpg", "row/茶.HEIC"]


def test_nesting_past_the_limit_is_reported_and_the_rest_go_on(tmp_path):
    too_deep, photo = find_pictures(touch(tmp_path, "a/" * 66 + "x.jpg", "b.jpg"))
    assert "64 folders deep" in str(too_deep)
    assert photo.name == "b.jpg"


def test_sets_are_pooled_by_class_and_test_is_left_alone(tmp_path):
    first = touch(
        tmp_path / "a", "Train/Healthy/1.jpg", "Train/Leaf Rust/1.jpg", "valid/leaf_rust/1.jpg", "test/x/1.jpg"
    )
    second = touch(tmp_path / "b", "train/Not Tea/1.jpg", "train/LEAF RUST/1.jpg", "val/healthy/1.jpg")
    assert read_dataset([first, second]).counts() == {
        "Leaf Rust": {"train": 2, "val": 1},
        "healthy": {"train": 1, "val": 1},
        "not_tea": {"train": 1, "val": 0},
    }


def test_without_splits_the_last_fifth_validates(tmp_path):
    dataset = read_dataset([touch(tmp_path, *(f"茶饼病/{number}.jpg" for number in range(1, 11)))])
    assert [sample.path.name for sample in dataset.val] == ["9.jpg", "10.jpg"]
    assert (len(dataset.train), dataset.labels) == (8, ("茶饼病",))


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ((), "no such folder"),
        (("1.jpg",), "no class folders"),
        (("farm/train/rust/1.jpg", "farm/test/rust/1.jpg"), "farm: holds test"),
        (("val/rust/1.jpg",), "no train folder"),
        (("train/rust/1.jpg", "val/rust/1.jpg", "valid/rust/1.jpg"), "both val and valid"),
    ],
)
def test_unusable_layouts_are_named(tmp_path, names, reason):
    with pytest.raises(DataError, match=reason):
        read_dataset([touch(tmp_path / "data", *names)])


@pytest.mark.parametrize(
    "text",
    [
        "path,label,cx,cy,w,h\ntrain/茶/1.jpg,茶,0.5,0.5,0.2,0.4\n",
        "path;cx;cy;w;h\ntrain/茶/1.jpg;0,5;0,5;0,2;0,4",
        "\ufeffLeaf boxes\r\n\r\nCX, CY, W, H, Path\r\n0.5, 0.5, 0.2, 0.4, train\\茶\\1.jpg\r\n,,,,\r\n",
    ],
)
def test_leaf_boxes_are_read_as_people_save_them(tmp_path, text):
    (touch(tmp_path, "train/茶/1.jpg", "train/茶/2.jpg") / "boxes.csv").write_bytes(text.encode())
    assert [sample.leaves for sample in read_dataset([tmp_path]).train] == [((0.5, 0.5, 0.2, 0.4),), ()]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("file,x,y\n", "names the columns"),
        ("path,cx,cy,w,h\ntrain/a/1.jpg,320,240,50,50\n", "line 2"),
        ("path,cx,cy,w,h\n1.jpg,0.5,0.5,0.2,0.4\n", "none of its photos exist"),
    ],
)
def test_bad_leaf_boxes_are_named(tmp_path, text, reason):
    (touch(tmp_path, "train/a/1.jpg") / "boxes.csv").write_text(text)
    with pytest.raises(DataError, match=reason):
        read_dataset([tmp_path])


def test_photos_outside_the_classes_are_reported(tmp_path, caplog):
    touch(
        tmp_path,
        "Training/rust/1.jpg",
        "Training/2.jpg",
        "Training/mite/notes.txt",
        "Testing/rust/1.jpg",
        "blight/1.jpg",
    )
    assert read_dataset([tmp_path]).labels == ("rust",)
    for warning in ("blight is left out", "1 pictures are left out", "mite has no pictures"):
        assert warning in caplog.text
