import struct
import zlib
from datetime import datetime, timezone

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from engine.errors import PictureError
from engine.images.pictures import read_picture
from engine.images.resize import resize


@pytest.fixture
def image(canopy):
    return Image.fromarray(canopy[..., ::-1])


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("plain.jpg", "RGB", {}),
        ("UPPER.JPEG", "RGB", {"progressive": True}),
        ("print.jpg", "CMYK", {}),
        ("print.tif", "CMYK", {}),
        ("茶叶 চা café.png", "RGB", {}),
        ("opaque.png", "RGBA", {}),
        ("palette.gif", "RGB", {}),
        ("web.webp", "RGB", {}),
        ("scan.TIFF", "RGB", {"compression": "tiff_lzw"}),
        ("phone.HEIC", "RGB", {}),
        ("phone.avif", "RGB", {}),
        ("really-a-png.jpg", "RGB", {"format": "PNG"}),
    ],
)
def test_formats_give_the_same_pixels(tmp_path, canopy, image, name, mode, options):
    image.convert(mode).save(tmp_path / name, **{"quality": 95, **options} if "tif" not in name.lower() else options)
    assert difference(read_picture(tmp_path / name).pixels, canopy) < 3


@pytest.mark.parametrize("name", ["deep.png", "deep.tiff"])
@pytest.mark.parametrize("grey", [False, True])
def test_16_bits_are_scaled(tmp_path, canopy, name, grey):
    expected = canopy[..., 1:2].repeat(3, 2) if grey else canopy
    cv2.imwrite(str(tmp_path / name), (canopy[..., 1] if grey else canopy).astype(np.uint16) * 257)
    assert difference(read_picture(tmp_path / name).pixels, expected) == 0


@pytest.mark.parametrize(("name", "mode"), [("grey.jpg", "L"), ("grey.png", "L"), ("grey.png", "LA")])
def test_grey_gets_three_channels(tmp_path, image, name, mode):
    image.convert(mode).save(tmp_path / name)
    assert difference(read_picture(tmp_path / name).pixels, np.asarray(image.convert("L").convert("RGB"))) < 2


def test_transparent_parts_are_white_whatever_they_hide(tmp_path, image):
    image.putalpha(0)
    image.save(tmp_path / "cut-out.png")
    assert read_picture(tmp_path / "cut-out.png").pixels.min() == 255


def test_floating_point_pixels_are_refused_rather_than_guessed_at(tmp_path, canopy):
    Image.fromarray(canopy[..., 1] / np.float32(255)).save(tmp_path / "float.tif")
    with pytest.raises(PictureError, match="8 or 16 bits"):
        read_picture(tmp_path / "float.tif")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".heic"])
def test_exif_orientation_is_applied_once(tmp_path, image, orientation, suffix):
    image = image.resize((160, 120))
    exif = image.getexif()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(tmp_path / f"turned{suffix}", exif=exif.tobytes())
    upright = np.asarray(ImageOps.exif_transpose(image))[..., ::-1]
    picture = read_picture(tmp_path / f"turned{suffix}")
    assert difference(picture.pixels, upright) < 8
    assert (picture.height, picture.width) == upright.shape[:2]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".heic", ".avif", ".bmp", ".gif"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.95])
def test_a_truncated_file_is_refused_by_name(tmp_path, image, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    image.save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(PictureError, match=path.name):
        read_picture(path)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[: len(whole) // 2] + b"\xff\xd9",
        lambda whole: whole[: len(whole) // 2].ljust(len(whole), b"\0"),
        lambda whole: whole[: len(whole) // 2].ljust(len(whole) - 2, b"\0") + b"\xff\xd9",
    ],
    ids=["closed early", "half downloaded", "zeroed"],
)
def test_a_jpeg_with_half_its_data_is_refused(tmp_path, image, damage, progressive):
    path = tmp_path / "half.jpg"
    image.save(path, progressive=progressive)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(PictureError, match="truncated or damaged"):
        read_picture(path)


@pytest.mark.parametrize(
    "quirk",
    [lambda whole: whole[:-2] + b"\0" * 40 + b"\xff\xd9", lambda whole: whole + b"a motion photo's video" * 999],
    ids=["padded", "trailer"],
)
def test_a_whole_jpeg_with_a_cameras_quirk_is_read(tmp_path, image, canopy, quirk):
    path = tmp_path / "quirk.jpg"
    image.save(path, quality=95)
    path.write_bytes(quirk(path.read_bytes()))
    assert difference(read_picture(path).pixels, canopy) < 3


def test_text_and_missing_files_are_refused(tmp_path):
    (tmp_path / "notes.jpg").write_text("not a photo")
    with pytest.raises(PictureError, match=r"notes\.jpg: not a picture"):
        read_picture(tmp_path / "notes.jpg")
    with pytest.raises(PictureError, match=r"gone\.jpg: no such file"):
        read_picture(tmp_path / "gone.jpg")


@pytest.mark.parametrize(("side", "reason"), [(15_000, "truncated"), (16_000, "250 megapixels"), (60_000, "250 mega")])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_size_limit_is_checked_on_the_header(tmp_path, side, reason):
    path = tmp_path / "vast.png"
    Image.new("1", (1, 1)).save(path)
    small = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    path.write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    with pytest.raises(PictureError, match=reason):
        read_picture(path)


def test_a_large_jpeg_is_decoded_small_to_nearly_the_same_view(tmp_path, image):
    image.resize((4001, 3003)).save(tmp_path / "large.jpg")
    whole, reduced = read_picture(tmp_path / "large.jpg"), read_picture(tmp_path / "large.jpg", min_side=448)
    assert (reduced.width, reduced.height, reduced.pixels.shape) == (4001, 3003, (751, 1001, 3))
    assert difference(resize(whole.pixels, 224, 224), resize(reduced.pixels, 224, 224)) < 2.5


@pytest.mark.parametrize(
    ("stamp", "taken"),
    [("2026:11:05 13:45:30", datetime(2026, 11, 5, 8, 15, 30, tzinfo=timezone.utc)), ("0000:00:00 00:00:00", None)],
)
def test_the_time_comes_from_exif(tmp_path, image, stamp, taken):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: stamp, ExifTags.Base.OffsetTimeOriginal: "+05:30"}
    image.save(tmp_path / "dated.jpg", exif=exif)
    assert read_picture(tmp_path / "dated.jpg").taken == taken


@pytest.mark.parametrize("suffix", [".webp", ".heic", ".avif", ".png"])
def test_a_copy_that_was_broken_off_is_refused(tmp_path, image, suffix):
    image.save(path := tmp_path / f"half{suffix}")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    with pytest.raises(PictureError, match="truncated or damaged"):
        read_picture(path)


def test_a_harmless_quirk_does_not_hide_a_cut(tmp_path, image):
    image.save(path := tmp_path / "quirk.jpg")
    whole = path.read_bytes().replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)
    path.write_bytes(whole)
    assert read_picture(path).pixels.shape == (480, 640, 3)
    path.write_bytes(whole[: len(whole) // 2] + b"\xff\xd9")
    with pytest.raises(PictureError, match="rows are missing"):
        read_picture(path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("exif", [b"Exif\0\0II*\0", b"Exif\0\0not TIFF at all"])
def test_broken_exif_counts_as_none(tmp_path, image, suffix, exif):
    image.save(tmp_path / f"exif{suffix}", exif=exif, dpi=(72, 72))
    assert read_picture(tmp_path / f"exif{suffix}").pixels.shape == (480, 640, 3)


def test_a_raw_files_thumbnail_is_not_taken_for_the_photo(tmp_path, image):
    image.save(tmp_path / "shot.DNG", "TIFF")
    with pytest.raises(PictureError, match="raw file"):
        read_picture(tmp_path / "shot.DNG")
