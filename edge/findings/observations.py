"""One frame, as findings and coverage need it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge.capture.frames import Moment
from edge.evidence import EVIDENCE_PX, reduced
from edge.findings.following import PHOTO_STEP, Step
from edge.findings.motion import Size
from edge.messages import DAMAGE_MAP_SIDE
from engine.diagnoser import Diagnoser
from engine.images.pictures import Picture
from engine.images.tiling import Box
from engine.postprocessing.postprocessor import Assessment
from engine.postprocessing.proposals import Proposal
from engine.postprocessing.search import Search

CROP_LEAVES, CROP_BOXES, MIN_CROP_PX = 2.0, 1.5, 160

Assess = Callable[[Picture, Sequence[Proposal]], list[Assessment]]


@dataclass(frozen=True)
class Evidence:
    """What a person needs to review a spot. Its boxes are in the whole frame."""

    moment: Moment
    pixels: np.ndarray
    crop: Box
    box: Box
    area_px: int
    damage: np.ndarray  # logits, over `crop`


@dataclass(frozen=True)
class Observation:
    moment: Moment
    upright: Picture  # the whole frame
    picture: Picture  # what is searched: the frame, or its region of interest
    corner: tuple[int, int]  # of that picture in the frame
    step: Step
    search: Search | None  # most frames of a video have none, and are told from the last that had
    diagnoser: Diagnoser
    assess: Assess

    @classmethod
    def of_photo(cls, moment: Moment, search: Search, diagnoser: Diagnoser) -> "Observation":
        return cls(moment, search.picture, search.picture, (0, 0), PHOTO_STEP, search, diagnoser, diagnoser.assess)

    @property
    def at_s(self) -> float:
        return self.moment.at_s

    @property
    def size(self) -> Size:
        return self.picture.width, self.picture.height

    def in_frame(self, box: Box) -> Box:
        return Box(box.x + self.corner[0], box.y + self.corner[1], box.width, box.height)

    def evidence_of(self, proposal: Proposal) -> Evidence:
        assert self.search
        box = proposal.box
        side = round(max(CROP_LEAVES * proposal.leaf_px, CROP_BOXES * max(box.width, box.height), MIN_CROP_PX))
        width, height = (min(side, length) for length in self.size)
        left, top = (
            min(max(round(centre - length / 2), 0), whole - length)
            for centre, length, whole in zip(box.centre, (width, height), self.size, strict=True)
        )
        crop = Box(left, top, width, height)
        pixels = reduced(self.picture.crop(crop), EVIDENCE_PX).copy()  # or it would keep the whole frame alive
        damage = self.search.damage_over(crop, DAMAGE_MAP_SIDE)
        return Evidence(self.moment, pixels, self.in_frame(crop), self.in_frame(box), proposal.area_px, damage)
