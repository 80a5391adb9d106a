from engine.images.folders import find_pictures
from tests.support.files import touch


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
