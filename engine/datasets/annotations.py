"""Samples gathered by picture, as a detector is trained and scored."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from engine.datasets.samples import LeafBox, Sample
from engine.results import is_damage


class LabelledBox(NamedTuple):
    box: LeafBox
    label: str | None  # None if it is doubtful: neither to be found, nor false if it is

    @property
    def is_damage(self) -> bool:
        return self.label is not None and is_damage(self.label)


@dataclass(frozen=True)
class Annotation:
    path: Path
    label: str | None  # None for a boxed picture, which has no damage outside its boxes
    boxes: tuple[LabelledBox, ...]
    group: str | None = None

    @property
    def is_sick(self) -> bool:
        """A photo that is filed under a disease. It may have more sick leaves than it has boxes."""
        return self.label is not None and is_damage(self.label)


def annotations_of(samples: Iterable[Sample]) -> list[Annotation]:
    by_path: dict[Path, list[Sample]] = {}
    for sample in samples:
        by_path.setdefault(sample.path, []).append(sample)
    annotations = []
    for path, own in by_path.items():
        boxes = [LabelledBox(s.crop, None if s.is_doubtful else s.label) for s in own if s.crop]
        leaves = [LabelledBox(leaf, own[0].label) for leaf in own[0].leaves]
        annotations.append(Annotation(path, None if boxes else own[0].label, tuple(boxes or leaves), own[0].group))
    return annotations
