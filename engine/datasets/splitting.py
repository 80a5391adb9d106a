"""Making the splits that a data set lacks, and checking those that it has."""

import logging
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from engine.datasets.samples import Sample
from engine.spelling import SPLIT_NAMES

SHARES = {"train": 0.6, "val": 0.2, "test": 0.2}
SHARES_BESIDE_A_TEST = {"train": 0.75, "val": 0.25}
WHOLE_CLASS_SHARE, MIN_FILES_TO_CUT = 0.9, 5
EXAMPLES = 10

log = logging.getLogger(__name__)


def make_splits(samples: Sequence[Sample], shares: dict[str, float], settled: Iterable[Sample]) -> list[Sample]:
    """Deal whole groups out, so that each class comes near `shares`. The same photos always give the same result.

    A group goes where the `settled` samples have one of its files, or else another of its photos; train comes first.
    """
    where: dict[object, str | None] = {}
    for sample in sorted(settled, key=lambda sample: list(SPLIT_NAMES).index(sample.split or "")):
        where.setdefault(("file", sample.digest), sample.split)
        where.setdefault(sample.group, sample.split)
    sizes = Counter(sample.label for sample in samples)
    groups = _by(lambda sample: sample.group, _cut_whole_class_groups(samples, sizes, shares))
    taken = {
        group: split
        for group, members in groups.items()
        if (split := where.get(group) or next(filter(None, (where.get(("file", s.digest)) for s in members)), None))
    }
    dealt: Counter[tuple[str, str]] = Counter()
    placed = []
    # The largest first, since only the small ones can even the shares out. Digests order the rest, as if by lot.
    order = sorted(groups, key=lambda group: (group not in taken, -len(groups[group]), _lot(groups[group])))
    for group in order:
        counts = Counter(sample.label for sample in groups[group])
        wants = {
            split: sum(count * (share - dealt[label, split] / sizes[label]) for label, count in counts.items())
            for split, share in shares.items()
        }
        split = taken.get(group) or max(wants, key=wants.__getitem__)
        dealt.update({(label, split): count for label, count in counts.items()})
        placed += [replace(sample, split=split) for sample in groups[group]]
    position = {(sample.path, sample.crop): index for index, sample in enumerate(samples)}
    return sorted(placed, key=lambda sample: position[sample.path, sample.crop])


def _cut_whole_class_groups(samples: Sequence[Sample], sizes: Counter[str], shares: dict[str, float]) -> list[Sample]:
    """A class that is nearly all one burst, such as a video, is cut in file order so that it can be checked."""
    cut: dict[str, int] = {}
    for members in _by(lambda sample: (sample.label, sample.group), samples).values():
        files = list(dict.fromkeys(sample.digest for sample in members))
        if len(members) > WHOLE_CLASS_SHARE * sizes[members[0].label] and len(files) >= MIN_FILES_TO_CUT:
            log.warning("%s is one burst, so it is split in file order and will score too high", members[0].label)
            ends = list(accumulate(share * len(files) for share in shares.values()))
            for index, digest in enumerate(files):
                cut.setdefault(digest, bisect(ends, index + 0.5))
    return [replace(s, group=f"{s.group}.{cut[s.digest]}") if s.digest in cut else s for s in samples]


def report_crossings(samples: Sequence[Sample], links: Iterable[tuple[Path, Path]]) -> tuple[Sample, ...]:
    """Gives the photos that have a twin in train."""
    by_path = {sample.path: sample for sample in samples}
    pairs = ((by_path[first], by_path[second]) for first, second in links)
    crossing = [pair for pair in pairs if len({sample.split for sample in pair} - {None}) > 1]
    if crossing:
        log.warning("%d pairs of copies or near copies cross the splits, so scores will be too high:", len(crossing))
    for first, second in crossing[:EXAMPLES]:
        log.warning("  %s and %s", first.path, second.path)
    return tuple(twin for pair in crossing for twin, other in (pair, pair[::-1]) if other.split == "train")


def report_conflicts(samples: Sequence[Sample]) -> None:
    copies = _by(lambda sample: (sample.digest, sample.crop), samples).values()
    conflicts = [members for members in copies if len({sample.label for sample in members}) > 1]
    if conflicts:
        log.warning("%d photos are filed under more than one class:", len(conflicts))
    for members in conflicts[:EXAMPLES]:
        log.warning("  %s", " and ".join({sample.label: str(sample.path) for sample in members}.values()))


def _by(key: Callable[[Sample], object], samples: Iterable[Sample]) -> dict[object, list[Sample]]:
    grouped = defaultdict(list)
    for sample in samples:
        grouped[key(sample)].append(sample)
    return grouped


def _lot(members: list[Sample]) -> str:
    return min(sample.digest for sample in members)
