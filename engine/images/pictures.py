"""The one reader of picture files, for training and the node alike."""

import math
import os
import re
import struct
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
import pillow_heif
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from engine.errors import PictureError
from engine.images.tiling import Box

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "BMP", "GIF")
# These open as TIFF, but give a thumbnail.
RAW_SUFFIXES = (".arw", ".cr2", ".dng", ".nef", ".orf", ".pef", ".rw2", ".srw")
MAX_STRAY_SHARE = 0.02  # of a JPEG's bytes
UNWRITTEN_TAIL = bytes(1024)
JPEG_FILL = 128
DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)  # each has its own
# EXIF orientation: whether to transpose, then cv2.flip's code.
UPRIGHT = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}

pillow_heif.register_heif_opener()
# Pillow's own limit would refuse a 200-megapixel phone photo. Past ours we raise, so its warning adds nothing.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", f".*exceeds limit of {MAX_PIXELS} pixels", Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Picture:
    """Upright BGR pixels. `width` and `height` are the original's, which `pixels` may be a reduction of."""

    pixels: np.ndarray
    width: int
    height: int
    taken: datetime | None = None
    geotag: Mapping[int, Any] | None = None  # EXIF's GPS tags, by number

    @classmethod
    def from_frame(cls, frame: np.ndarray) -> "Picture":
        return cls(frame, frame.shape[1], frame.shape[0])

    def crop(self, box: Box) -> np.ndarray:
        """`box` is in the original's pixels, and a large JPEG may have been decoded smaller."""
        rows, columns = self.pixels.shape[:2]
        top, bottom = box.y * rows // self.height, math.ceil((box.y + box.height) * rows / self.height)
        left, right = box.x * columns // self.width, math.ceil((box.x + box.width) * columns / self.width)
        return self.pixels[top:bottom, left:right]

    def square(self, x: float, y: float, side: float) -> np.ndarray:
        """The crop around a place. It is moved to lie inside the picture, and cut where it is the larger."""
        width, height = (min(max(round(side), 1), length) for length in (self.width, self.height))
        left = min(max(round(x - width / 2), 0), self.width - width)
        top = min(max(round(y - height / 2), 0), self.height - height)
        return self.crop(Box(left, top, width, height))


def read_picture(path: Path, min_side: int | None = None) -> Picture:
    """Decode a file whole, or refuse it by name.

    With `min_side`, a large JPEG is decoded at 1/2, 1/4 or 1/8 scale as long as both sides keep that many pixels.
    """
    try:
        if not path.is_file():
            raise PictureError(f"{path}: no such file")
        if path.suffix.lower() in RAW_SUFFIXES:
            raise PictureError(f"{path}: a camera's raw file; export it as JPEG")
        if path.stat().st_size == 0:
            raise PictureError(f"{path}: the file is empty; copy it again")
        with path.open("rb") as file:
            return decode_picture(file, str(path), min_side)
    except PermissionError:
        raise PictureError(f"{path}: no permission to read it") from None
    except OSError as error:
        raise PictureError(f"{path}: cannot be read ({error.strerror})") from error


def decode_picture(file: BinaryIO, name: str, min_side: int | None = None, max_pixels: int = MAX_PIXELS) -> Picture:
    """As `read_picture`, for a picture that is already open or in memory."""
    try:
        with Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > max_pixels:
                raise Image.DecompressionBombError
            if image.mode in ("F", "I"):  # nothing says which value is white
                raise PictureError(f"{name}: has 32-bit or signed pixels; save it with 8 or 16 bits")
            return _decode(image, file, min_side)
    except Image.DecompressionBombError:
        raise PictureError(f"{name}: larger than {max_pixels // 10**6} megapixels; scale it down or split it") from None
    except UnidentifiedImageError:
        raise PictureError(f"{name}: not a picture, or its header is damaged; use {', '.join(FORMATS)}") from None
    except DECODER_ERRORS as error:
        cause = " ".join(str(error).split())
        raise PictureError(f"{name}: truncated or damaged ({cause}); copy it again") from error


def _decode(image: Image.Image, file: BinaryIO, min_side: int | None) -> Picture:
    if image.format in ("WEBP", "HEIF", "AVIF"):
        # A copy that was given its full size and then broken off ends in zeros, which these decoders take for data.
        file.seek(max(file.seek(0, os.SEEK_END) - len(UNWRITTEN_TAIL), 0))
        if file.read() == UNWRITTEN_TAIL:
            raise ValueError("its end was never written")
    pixels = _decode_jpeg(image, file, min_side) if image.format in ("JPEG", "MPO") else _to_bgr(image)
    # Only after decoding: Pillow turns a TIFF upright by itself as it loads, and drops the tag.
    (width, height), orientation, taken, geotag = image.size, 1, None, None
    with suppress(SyntaxError, struct.error):  # broken EXIF is no reason to refuse whole pixels
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        taken = _time_taken(image.getexif())
        geotag = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
    transpose, flip = UPRIGHT.get(orientation, (False, None))
    if transpose:
        pixels, width, height = cv2.transpose(pixels), height, width
    if flip is not None:
        pixels = cv2.flip(pixels, flip)
    return Picture(pixels, width, height, taken, geotag)


def _decode_jpeg(image: Image.Image, file: BinaryIO, min_side: int | None) -> np.ndarray:
    """Through libjpeg-turbo in strict mode, because Pillow paints the missing part of a cut JPEG grey."""
    file.seek(0)
    encoded = file.read()
    factor = next((factor for factor in (8, 4, 2) if min_side and min(image.size) >= factor * min_side), 1)
    width, height = (-(-side // factor) for side in image.size)
    try:
        pixels = simplejpeg.decode_jpeg(encoded, "BGR", min_width=width, min_height=height)
    except ValueError as error:
        # Webcams pad their frames by a few bytes. Many left over mean that the decoder lost its place.
        stray = re.search(r"(\d+) extraneous bytes", str(error))
        if int(stray[1]) > MAX_STRAY_SHARE * len(encoded) if stray else re.search("Corrupt|Premature", str(error)):
            raise
        # Only the first complaint is reported, so after a harmless one the grey has to be looked for.
        pixels = _to_bgr(image)
        if (pixels[-4:, -64:] == JPEG_FILL).all():
            raise ValueError("its last rows are missing") from error
        return pixels
    return _to_bgr(image) if image.mode == "CMYK" else pixels


def _to_bgr(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips at 255 instead of scaling
        return cv2.cvtColor((np.asarray(image) >> 8).astype(np.uint8), cv2.COLOR_GRAY2BGR)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return cv2.cvtColor(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), cv2.COLOR_RGB2BGR)


def _time_taken(exif: Image.Exif) -> datetime | None:
    details = exif.get_ifd(ExifTags.IFD.Exif)
    stamp, offset = details.get(ExifTags.Base.DateTimeOriginal), details.get(ExifTags.Base.OffsetTimeOriginal)
    for text, layout in ((f"{stamp}{offset}", "%Y:%m:%d %H:%M:%S%z"), (f"{stamp}", "%Y:%m:%d %H:%M:%S")):
        try:
            return datetime.strptime(text.replace("\0", ""), layout).astimezone(timezone.utc)
        except (ValueError, OverflowError):
            continue  # cameras write blanks and zeros for a time or zone that they do not know
    return None
