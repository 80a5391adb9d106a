"""Reading every photo once, to find those that cannot be read and those that are not independent of each other."""

import hashlib
import logging
import re
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np

from engine.cores import usable_cores
from engine.datasets.fingerprints import DETAIL, SIDE, fingerprint, same_scene
from engine.datasets.samples import Sample
from engine.disjoint import DisjointSets
from engine.errors import PictureError
from engine.pictures import read_picture
from engine.progress import track

CANDIDATES, NEIGHBOURS = 3, 2  # compared in detail with each photo: the most alike, and the next in file order
BURST_S = 2
CHUNK = 256
# What file managers, Roboflow and augmentation scripts add to a name. A number in brackets alone is no sign:
# Windows numbers a whole folder that way.
COPY_MARKS = re.compile(
    r"(_(jpe?g|png))?\.rf\.[0-9a-f]+$|^(copy of |aug(mented)?[-_])"
    r"|[-_ ]+(copy|aug(mented)?|[hv]?flip(ped)?|mirror(ed)?|rot(ated?)?|noisy|noise|blur(red)?)([-_ (]*\d*\)?)(?![a-z])"
)

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Look(NamedTuple):
    digest: str
    taken_s: float | None
    summaries: np.ndarray


def survey(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """The readable samples, each with its digest and its group, and the others, whose files are named in the log."""
    paths = list(dict.fromkeys(sample.path for sample in samples))
    with tempfile.TemporaryFile() as file:
        details = _Details(file)
        found = _in_parallel(lambda index: _look(paths[index], index, details), range(len(paths)), "checking photos")
        looks = {index: look for index, look in enumerate(found) if look}
        sets: DisjointSets[int] = DisjointSets()
        place = {paths[index]: index for index in looks}
        readable = [sample for sample in samples if sample.path in place]
        for index, sign in _signs(readable, place, looks):
            sets.join_by(sign, index)
        for pair in _bursts(looks, paths):
            sets.join(*pair)
        pairs = [pair for pair in _candidates(looks) if not sets.together(*pair)]
        alike = _in_parallel(lambda pair: same_scene(*map(details.read, pair)), pairs, "looking for copies")
        for pair, same in zip(pairs, alike, strict=True):
            if same:
                sets.join(*pair)
    grouped = [
        replace(sample, group=str(sets.root(place[sample.path])), digest=looks[place[sample.path]].digest)
        for sample in readable
    ]
    return grouped, [sample for sample in samples if sample.path not in place]


class _Details:
    """On disk, so that memory does not grow with them."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()

    def write(self, index: int, detail: np.ndarray) -> None:
        with self._lock:
            self._file.seek(index * DETAIL.itemsize)
            self._file.write(detail.tobytes())

    def read(self, index: int) -> np.ndarray:
        with self._lock:
            self._file.seek(index * DETAIL.itemsize)
            return np.frombuffer(self._file.read(DETAIL.itemsize), DETAIL)[0]


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def _look(path: Path, index: int, details: _Details) -> Look | None:
    try:
        picture = read_picture(path, min_side=SIDE)
    except PictureError as error:
        log.error("%s", error)
        return None
    summaries, detail = fingerprint(picture.pixels)
    details.write(index, detail)
    return Look(file_digest(path), picture.taken.timestamp() if picture.taken else None, summaries)


def _signs(samples: list[Sample], place: dict[Path, int], looks: dict[int, Look]) -> Iterator[tuple[int, Hashable]]:
    """Photos that share a sign belong together."""
    names = {sample: (sample.label, COPY_MARKS.sub("", sample.path.stem.casefold())) for sample in samples}
    # Only a name that has a marked copy, since unrelated photos in two folders may both be 1.jpg.
    copied = {name for sample, name in names.items() if name[1] != sample.path.stem.casefold()}
    for sample, name in names.items():
        index = place[sample.path]
        yield index, ("bytes", looks[index].digest)
        if sample.group:
            yield index, ("given", sample.group)
        if name in copied and name[1]:
            yield index, ("name", name)


def _bursts(looks: dict[int, Look], paths: list[Path]) -> Iterator[tuple[int, int]]:
    timed = sorted((paths[index].parent, look.taken_s, index) for index, look in looks.items() if look.taken_s)
    for (folder, before, first), (next_folder, after, second) in pairwise(timed):
        if folder == next_folder and after - before <= BURST_S:
            yield first, second


def _candidates(looks: dict[int, Look]) -> list[tuple[int, int]]:
    indices, count = list(looks), min(CANDIDATES + 1, len(looks))
    pairs = {pair for gap in range(1, NEIGHBOURS + 1) for pair in zip(indices, indices[gap:], strict=False)}
    for summaries in map(np.array, zip(*(look.summaries for look in looks.values()), strict=True)):
        for start in range(0, len(indices), CHUNK // 4):
            likeness = summaries[start : start + CHUNK // 4] @ summaries.T
            for row, nearest in enumerate(np.argpartition(likeness, -count)[:, -count:], start):
                pairs.update((indices[min(row, other)], indices[max(row, other)]) for other in nearest if other != row)
    return sorted(pairs)


def _in_parallel(work: Callable[[Item], Result], items: Sequence[Item], description: str) -> Iterator[Result]:
    with ThreadPoolExecutor(usable_cores()) as pool:
        chunks = (pool.map(work, items[start : start + CHUNK]) for start in range(0, len(items), CHUNK))
        yield from track((result for chunk in chunks for result in chunk), description, len(items))
