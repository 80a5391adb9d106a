"""What a bundle sees in labelled pictures, through the node's own path, and whether that is right."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from engine.bundle import Network
from engine.datasets import LeafBox, Sample
from engine.datasets.annotations import Annotation, LabelledBox
from engine.detection import search_picture
from engine.diagnoser import Diagnoser
from engine.images.pictures import Picture, read_picture
from engine.images.tiling import Box, tile_boxes
from engine.postprocessing.postprocessor import Assessment
from engine.postprocessing.proposals import Proposal
from engine.preprocessing.pyramid import DECODED_SIDE
from engine.results import HEALTHY, Diagnosis, Tile
from engine.runners.cpu import CpuRunner
from engine.runtime.cores import usable_cores
from engine.runtime.progress import track

MARGIN_SHARE = 0.015  # of a picture's longer side: a spot this near a box is in it


@dataclass(frozen=True)
class Sighting:
    """One picture. `looks` is empty if only the detector saw it."""

    annotation: Annotation
    ground: Tile  # the whole of it
    proposals: Sequence[Proposal]
    looks: Sequence[Assessment]

    def boxes_at(self, spot: Box) -> list[LabelledBox]:
        return [labelled for labelled in self.annotation.boxes if self.is_in(spot, labelled.box)]

    def is_in(self, spot: Box, box: LeafBox) -> bool:
        sides = self.ground.box[2:]
        along = zip(spot.centre, box[:2], box[2:], sides, strict=True)
        return all(abs(at - mid * side) <= span * side / 2 + MARGIN_SHARE * max(sides) for at, mid, span, side in along)

    def is_false(self, spot: Box) -> bool:
        """A sick photo may have more damage than it has boxes, so nothing in it is known to be false."""
        if self.annotation.label:
            return not self.annotation.is_sick
        return not any(box.is_damage or box.label is None for box in self.boxes_at(spot))

    def true_looks(self) -> list[Assessment]:
        """The strongest proposal in each box of damage, or in a sick photo."""
        if self.annotation.label:
            return list(self.looks[: self.annotation.is_sick])
        damage = (box for box, _ in filter(lambda labelled: labelled.is_damage, self.annotation.boxes))
        firsts = (next((look for look in self.looks if self.is_in(look.proposal.box, box)), None) for box in damage)
        return [look for look in firsts if look is not None]

    def false_looks(self) -> list[Assessment]:
        return [look for look in self.looks if self.is_false(look.proposal.box)]

    def healthy_views(self) -> list[Box]:
        """Where a false spot is a false alarm: a healthy photo, or each tile of a boxed picture."""
        if self.annotation.label is None:
            return tile_boxes(*self.ground.box[2:], "auto")
        return [self.ground.box] * (self.annotation.label == HEALTHY)

    def diagnosis(self, diagnoser: Diagnoser) -> Diagnosis:
        return Diagnosis.of([self.ground], [spot for look in self.looks if (spot := diagnoser.spot_of([look]))])


def sightings_of(diagnoser: Diagnoser, annotations: Sequence[Annotation]) -> list[Sighting]:
    def sighting(annotation: Annotation, picture: Picture) -> Sighting:
        search = diagnoser.search(picture, 1)
        return Sighting(annotation, search.tiles[0], search.proposals, diagnoser.assess(picture, search.proposals))

    return _for_each(annotations, sighting)


def proposed_in(detector: Network, annotations: Sequence[Annotation]) -> list[Sighting]:
    """By the detector alone."""

    def sighting(annotation: Annotation, picture: Picture) -> Sighting:
        search = search_picture(runner, detector.preprocessing, picture)
        return Sighting(annotation, search.tiles[0], search.proposals, [])

    with CpuRunner(detector.graph) as runner:
        return _for_each(annotations, sighting)


def as_cropped(samples: Sequence[Sample], sightings: Sequence[Sighting], context: float) -> list[Sample]:
    """Each as the node would show it to a classifier, around its strongest proposal. One with none stays as it is."""
    by_path = {sighting.annotation.path: sighting for sighting in sightings}

    def cropped(sample: Sample) -> Sample:
        seen = by_path[sample.path]
        inside = (one for one in seen.proposals if not sample.crop or seen.is_in(one.box, sample.crop))
        if not (best := next(inside, None)):
            return sample
        (x, y), (width, height), side = best.box.centre, seen.ground.box[2:], context * best.leaf_px
        return replace(sample, crop=LeafBox(x / width, y / height, side / width, side / height))

    return [cropped(sample) for sample in samples]


def _for_each(annotations: Sequence[Annotation], sighting: Callable[[Annotation, Picture], Sighting]) -> list[Sighting]:
    with ThreadPoolExecutor(usable_cores()) as pool:
        seen = pool.map(
            lambda annotation: sighting(annotation, read_picture(annotation.path, DECODED_SIDE)), annotations
        )
        return list(track(seen, "searching the pictures", len(annotations)))
