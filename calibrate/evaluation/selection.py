"""Which photos a bundle is scored on."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.bundle import Bundle
from engine.datasets import Sample, list_sources, read_dataset
from engine.datasets.grouping import survey
from engine.errors import DataError
from engine.results import UNNAMED
from engine.spelling import SPLITS

EVERYTHING = "all"
SEEN = {"train": "trained on", "twins": "trained on copies or near copies of", "val": "chosen and calibrated on"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    samples: Sequence[Sample]
    split: str
    unreadable: int = 0
    notes: Sequence[str] = ()  # what a reader of the scores has to know


def classed(samples: Sequence[Sample]) -> list[Sample]:
    """Those that are scored by class: photos, and the boxes that name one."""
    return [sample for sample in samples if not sample.is_doubtful and not (sample.crop and sample.label == UNNAMED)]


def select_photos(bundle: Bundle, sources: Sequence[Path], split: str | None) -> Selection:
    """Without a `split`, photos that the network has not seen: the test part, or else the best there is."""
    if split not in (None, EVERYTHING, *SPLITS):
        raise DataError(f"no split is called {split!r}; choose test, val, train or {EVERYTHING}")
    listed = [sample for samples in list_sources(sources, bundle.labels) for sample in samples]
    given, wanted = {sample.split for sample in listed}, SPLITS.get(split or "", split)
    wanted = wanted or next((name for name in ("test", "val") if name in given), None)
    if wanted in (None, EVERYTHING) or (wanted in given and None not in given):
        samples, unreadable, _ = survey([sample for sample in listed if wanted in (None, EVERYTHING, sample.split)])
        if wanted is None:
            return _unseen_part(bundle, samples, len({sample.path for sample in unreadable}))
    else:
        dataset = read_dataset(sources, bundle)
        samples = list(dataset.with_doubtful(wanted))
        unreadable = [sample for sample in dataset.unreadable if sample.split in (wanted, None)]
    return _checked(bundle, samples, wanted, len({sample.path for sample in unreadable}))


def _unseen_part(bundle: Bundle, samples: list[Sample], unreadable: int) -> Selection:
    """Of photos with no splits. For those that the bundle was made from, this is the test part made for it then."""
    seen = bundle.digests("train") | bundle.digests("val")
    known = {sample.group for sample in samples if sample.digest in seen}
    apart = {sample.label for sample in samples if sample.group not in known}
    # A class that is one burst was cut in file order for training, and has nothing better to offer.
    unseen = [s for s in samples if s.group not in known or (s.label not in apart and s.digest not in seen)]
    if samples and not unseen:
        raise DataError(f"the bundle was made from all of these photos; give others, or --split {EVERYTHING}")
    bursts = sorted({sample.label for sample in classed(unseen)} - apart)
    notes = [f"The photos of {', '.join(bursts)} are of the bursts that it was trained on, so they score too high."]
    return _checked(bundle, unseen, "unseen" if known else EVERYTHING, unreadable, *notes[: len(bursts)])


def _checked(bundle: Bundle, samples: Sequence[Sample], split: str, unreadable: int, *known: str) -> Selection:
    if not samples:
        raise DataError(f"there are no readable photos in the {split} part; choose another with --split")
    notes = list(known)
    for seen, how in SEEN.items():
        digests = bundle.digests(seen)
        if count := len({sample.path for sample in samples if sample.digest in digests}):
            notes.append(f"The network was {how} {count} of these photos, so its scores are too high.")
    if split == EVERYTHING and not bundle.digests("train"):
        notes.append("This bundle does not record its training photos, so some of these may be among them.")
    labels = {sample.label for sample in classed(samples)}
    if strangers := sorted(labels - set(bundle.labels)):
        notes.append(f"The network has no class called {', '.join(strangers)}; those photos count as mistakes.")
    if labels and (unscored := sorted(set(bundle.labels) - labels - {UNNAMED})):
        notes.append(f"There are no photos here of {', '.join(unscored)}.")
    for note in notes:
        log.warning("%s", note)
    return Selection(samples, split, unreadable, notes)
