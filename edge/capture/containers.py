"""What a video's container says and OpenCV does not: when it was filmed, and whether it was cut short.

OpenCV reads a cut video without complaint, and a trimmed video's stated length still counts the frames that were
trimmed off. The sizes that a container declares tell the two apart.
"""

import os
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import BinaryIO

MATROSKA_MAGIC = bytes.fromhex("1a45dfa3")
MP4_CONTENT = (b"mdat", b"moov", b"moof")
MATROSKA_DATE = bytes.fromhex("446188")  # the element's id, and its length of 8
MP4_EPOCH, MATROSKA_EPOCH = (datetime(year, 1, 1, tzinfo=timezone.utc) for year in (1904, 2001))
HEADER_BYTES = 4096


def is_cut_short(path: Path) -> bool:
    """For MP4, MOV, AVI, Matroska and WebM. Other files declare no size, so they count as whole."""
    with path.open("rb") as file:
        size, start = os.fstat(file.fileno()).st_size, file.read(8)
        declared_end = _avi_end if start[:4] == b"RIFF" else _matroska_end if start[:4] == MATROSKA_MAGIC else _mp4_end
        file.seek(0)
        return declared_end(file) > size


def stated_start(path: Path, length_s: float) -> datetime | None:
    """For MP4, MOV, Matroska and WebM. Unlike the file's time, it outlasts copying."""
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
        if header.startswith(MATROSKA_MAGIC):
            stamp = header.partition(MATROSKA_DATE)[2][:8]
            epoch, seconds = MATROSKA_EPOCH, int.from_bytes(stamp, "big", signed=True) / 1e9
        else:
            file.seek(next((start for name, start, _ in _mp4_boxes(file) if name == b"moov"), 0))
            header = file.read(HEADER_BYTES)
            fields = header.partition(b"mvhd")[2]
            epoch, seconds = MP4_EPOCH, int.from_bytes(fields[4 : 12 if fields[:1] == b"\1" else 8], "big")
            if b"com.android.version" in header:  # Android stamps a video as it stops
                seconds -= length_s
    start = epoch + timedelta(seconds=min(seconds, 1e10))
    return start if MATROSKA_EPOCH.year < start.year < 2100 else None  # the rest mean "not set"


def _avi_end(file: BinaryIO) -> int:
    end = 0
    while (header := file.read(8))[:4] == b"RIFF":
        end = file.seek(int.from_bytes(header[4:], "little"), os.SEEK_CUR)
    return end


def _mp4_boxes(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Each top-level box's name, start and end."""
    start = file.seek(0)
    while len(header := file.read(16)) == 16 and header[4:8].isalnum():
        length = int.from_bytes(header[:4], "big")
        length = int.from_bytes(header[8:], "big") if length == 1 else length
        if not 8 <= length < 1 << 40:  # 0 runs to the end of the file
            break
        yield header[4:8], start, start + length
        start = file.seek(start + length)


def _mp4_end(file: BinaryIO) -> int:
    return max((end for name, _, end in _mp4_boxes(file) if name in MP4_CONTENT), default=0)


def _matroska_end(file: BinaryIO) -> int:
    for _ in ("header", "segment"):
        first = file.read(5)[4:]  # after the element's id: a length whose leading zeros count its further bytes
        further = 8 - int.from_bytes(first, "big").bit_length()
        unknown = (1 << 7 * (further + 1)) - 1
        length = int.from_bytes(first + file.read(further), "big") & unknown
        if length >= min(unknown, 1 << 40):  # a live recording
            return 0
        file.seek(length, os.SEEK_CUR)
    return file.tell()
