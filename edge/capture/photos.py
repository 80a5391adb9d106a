"""Photos and folders of photos."""

import os
import threading
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from edge.capture.fingerprints import fingerprint
from edge.capture.frames import Frame, Frames, Moment, Source, SourceError
from edge.position.fixes import from_geotag
from engine.errors import TeascoutError
from engine.images.folders import find_pictures
from engine.images.pictures import read_picture
from engine.preprocessing.pyramid import DECODED_SIDE

DRAWN_ENDING = ".spots.jpg"  # of what `--save` writes, which is passed over in a folder


class Photos(Source):
    """A file or folder that cannot be read fails in its own turn, and the rest go on."""

    is_photos = True

    def __init__(self, paths: Sequence[Path]) -> None:
        self.name = ", ".join(map(path_text, paths))
        self._paths = paths

    def frames(self, stop: threading.Event) -> Frames:
        for index, found in enumerate(self._search()):
            yield partial(self._load, found, index)

    def _search(self) -> Iterator[Path | TeascoutError]:
        for path in self._paths:
            if not os.path.isdir(path):
                yield path
                continue
            empty = True
            for found in find_pictures(path):
                if isinstance(found, TeascoutError) or not found.name.endswith(DRAWN_ENDING):
                    empty = False
                    yield found
            if empty:
                yield SourceError(f"{path}: no pictures in this folder; give one with JPEG, PNG, HEIC or the like")

    def _load(self, found: Path | TeascoutError, index: int) -> Frame:
        if isinstance(found, TeascoutError):
            raise found
        picture = read_picture(found, DECODED_SIDE)
        taken, position = picture.taken or modified_at(found), from_geotag(picture.geotag or {})
        return Frame(Moment(path_text(found), index, taken, position=position, recording=fingerprint(found)), picture)


def path_text(path: Path) -> str:
    """Valid Unicode even where the name on disk is not, so that any JSON parser takes it."""
    return os.fsencode(path).decode(errors="backslashreplace")


def modified_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
