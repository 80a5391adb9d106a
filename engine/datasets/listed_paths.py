"""Finding the photo that a table means, though the table was written on another machine."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from engine.errors import DataError
from engine.images.folders import find_pictures

PATH_HEADINGS = (
    *("path", "paths", "file path", "filepath", "filepaths", "image path", "photo path"),
    *("file name", "filename", "filenames", "image name", "file", "image", "photo", "picture", "image id"),
)


class PhotoFinder:
    def __init__(self, table: Path) -> None:
        self.table, self.root = table, table.parent

    def find(self, written: str, line: int) -> Path:
        """The path as written, or else the photo below the table whose path ends most like it."""
        path = self.root / written.replace("\\", "/")
        if os.path.isfile(path):
            return path
        wanted = _reversed_parts(written.replace("\\", "/"))
        shared = {found: min(len(wanted), len(parts)) for found, parts in self._named(wanted)}
        best = [found for found, count in shared.items() if count == max(shared.values())]
        if len(best) > 1:
            raise DataError(f"{self.table}, line {line}: {written} could be {best[0]} or {best[1]}; give its folder")
        return best[0] if best else path

    def _named(self, wanted: list[str]) -> list[tuple[Path, list[str]]]:
        """A photo in a folder of another name is another photo: cameras use the same file names again."""
        named = self._by_name.get(wanted[0], []) if wanted else []
        return [(found, parts) for found, parts in named if all(map(str.__eq__, wanted[1:], parts[1:]))]

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[Path, list[str]]]]:
        index = defaultdict(list)
        for found in find_pictures(self.root):
            if isinstance(found, Path):
                parts = _reversed_parts(found.relative_to(self.root).as_posix())
                for name in (parts[0], parts[0].rpartition(".")[0]):  # Windows hides the ending
                    index[name].append((found, parts))
        return index


def _reversed_parts(path: str) -> list[str]:
    return list(PurePosixPath(unicodedata.normalize("NFC", path).casefold()).parts[::-1])
