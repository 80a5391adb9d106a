"""Reading every photo once, to find those that cannot be read and those that are not independent of each other."""

import hashlib
import logging
import re
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np

from engine.datasets.fingerprints import DETAIL, SIDE, fingerprint, same_scene
from engine.datasets.samples import Sample
from engine.errors import PictureError
from engine.images.pictures import read_picture
from engine.runtime.cores import usable_cores
from engine.runtime.disjoint import DisjointSets
from engine.runtime.progress import track
from engine.spelling import split_named

CANDIDATES, NEIGHBOURS = 3, 2  # compared in detail with each photo: the most alike, and the next in file order
BURST_S = 2
CHUNK, MOST_COMPARED = 256, 8192
# What file managers, Roboflow and augmentation scripts add to a name. A number in brackets alone is no sign:
# Windows numbers a whole folder that way.
EXPORT_MARK = re.compile(r"(_(jpe?g|png))?\.rf\.[0-9a-f]+$")
COPY_MARKS = re.compile(
    r"^(copy of |aug(mented)?[-_])|[-_ ]+rot[-_]?(90|180|270)$"
    r"|[-_ ]+(copy|aug(mented)?|[hv]?flip(ped)?|mirror(ed)?|rotated?|noisy|noise|blur(red)?)[-_ (]*\d*\)?(?![a-z])"
)

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Look(NamedTuple):
    digest: str
    taken_s: float | None
    summaries: np.ndarray


class Survey(NamedTuple):
    samples: list[Sample]  # the readable ones, each with its digest and its group
    unreadable: list[Sample]
    links: list[tuple[Path, Path]]  # the pairs of photos that the groups rest on


def survey(samples: Sequence[Sample]) -> Survey:
    """Unreadable files are named in the log."""
    paths = list(dict.fromkeys(sample.path for sample in samples))
    with tempfile.TemporaryFile() as file:
        details = _Details(file)
        found = _in_parallel(lambda index: _look(paths[index], index, details), range(len(paths)), "checking photos")
        looks = {index: look for index, look in enumerate(found) if look}
        place = {paths[index]: index for index in looks}
        readable = [sample for sample in samples if sample.path in place]
        first_with: dict[Hashable, int] = {}
        links = [(first_with.setdefault(sign, index), index) for index, sign in _signs(readable, place, looks)]
        links = [link for link in (*links, *_bursts(looks, paths)) if link[0] != link[1]]
        sets = DisjointSets(links)
        pairs = [pair for pair in _candidates(looks) if not sets.together(*pair)]
        alike = _in_parallel(lambda pair: same_scene(*map(details.read, pair)), pairs, "looking for copies")
        links += compress(pairs, list(alike))
    sets = DisjointSets(links)
    return Survey(
        [replace(s, group=str(sets.root(place[s.path])), digest=looks[place[s.path]].digest) for s in readable],
        [sample for sample in samples if sample.path not in place],
        [(paths[first], paths[second]) for first, second in dict.fromkeys(links)],
    )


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
    stems = {(sample.label, sample.path.stem.casefold()) for sample in samples}
    originals = {key: (key[0], COPY_MARKS.sub("", EXPORT_MARK.sub("", key[1]))) for key in stems}
    # A name alone is no sign: unrelated photos in two folders may both be 1.jpg, and `aug` may be a month.
    copied = {name for key, name in originals.items() if name != key and (name in stems or EXPORT_MARK.search(key[1]))}
    for sample in samples:
        index = place[sample.path]
        yield index, ("bytes", looks[index].digest)
        if sample.group:
            yield index, ("given", sample.group)
        if (name := originals[sample.label, sample.path.stem.casefold()]) in copied:
            yield index, ("name", name)


def _bursts(looks: dict[int, Look], paths: list[Path]) -> Iterator[tuple[int, int]]:
    """Within a folder, and its namesakes in the other splits."""
    timed = sorted(
        ([part.casefold() for part in paths[index].parent.parts if not split_named(part)], look.taken_s, index)
        for index, look in looks.items()
        if look.taken_s
    )
    for (folder, before, first), (next_folder, after, second) in pairwise(timed):
        if folder == next_folder and after - before <= BURST_S:
            yield first, second


def _candidates(looks: dict[int, Look]) -> list[tuple[int, int]]:
    indices = list(looks)
    pairs = {pair for gap in range(1, NEIGHBOURS + 1) for pair in zip(indices, indices[gap:], strict=False)}
    for summaries in zip(*(look.summaries for look in looks.values()), strict=True):
        pairs.update((min(pair), max(pair)) for pair in _nearest(np.array(summaries), np.array(indices)))
    return sorted(pair for pair in pairs if pair[0] != pair[1])


def _nearest(summaries: np.ndarray, indices: np.ndarray) -> Iterator[tuple[int, int]]:
    """Many are first halved along the direction in which they differ most, or the time would grow with the square."""
    if len(indices) > MOST_COMPARED:
        direction = np.linalg.eigh(np.cov(summaries.T))[1][:, -1]
        for half in np.array_split(np.argsort(summaries @ direction, kind="stable"), 2):
            yield from _nearest(summaries[half], indices[half])
        return
    count = min(CANDIDATES + 1, len(indices))
    for start in range(0, len(indices), CHUNK):
        nearest = np.argpartition(summaries[start : start + CHUNK] @ summaries.T, -count)[:, -count:]
        yield from zip(
            indices[start : start + CHUNK].repeat(count).tolist(), indices[nearest].ravel().tolist(), strict=True
        )


def _in_parallel(work: Callable[[Item], Result], items: Sequence[Item], description: str) -> Iterator[Result]:
    with ThreadPoolExecutor(usable_cores()) as pool:
        chunks = (pool.map(work, items[start : start + CHUNK]) for start in range(0, len(items), CHUNK))
        yield from track((result for chunk in chunks for result in chunk), description, len(items))
