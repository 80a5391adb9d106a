"""Telling a video that was cut short from one that ends early on purpose.

OpenCV reads both without complaint, and a trimmed video's stated length still counts the frames that were trimmed off.
The sizes that a container declares settle it.
"""

import os
from pathlib import Path
from typing import BinaryIO

MATROSKA_MAGIC = bytes.fromhex("1a45dfa3")
MP4_CONTENT = (b"mdat", b"moov", b"moof")


def is_cut_short(path: Path) -> bool:
    """For MP4, MOV, AVI, Matroska and WebM. Other files declare no size, so they count as whole."""
    with path.open("rb") as file:
        size, start = os.fstat(file.fileno()).st_size, file.read(8)
        declared_end = _avi_end if start[:4] == b"RIFF" else _matroska_end if start[:4] == MATROSKA_MAGIC else _mp4_end
        file.seek(0)
        return declared_end(file) > size


def _avi_end(file: BinaryIO) -> int:
    end = 0
    while (header := file.read(8))[:4] == b"RIFF":
        end = file.seek(int.from_bytes(header[4:], "little"), os.SEEK_CUR)
    return end


def _mp4_end(file: BinaryIO) -> int:
    start = end = 0
    while len(header := file.read(16)) == 16 and header[4:8].isalnum():
        length = int.from_bytes(header[:4], "big")
        length = int.from_bytes(header[8:], "big") if length == 1 else length
        if not 8 <= length < 1 << 40:  # 0 runs to the end of the file
            break
        start = file.seek(start + length)
        if header[4:8] in MP4_CONTENT:
            end = start
    return end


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
