"""Hard negative mining: the places in the training pictures where a detector sees damage that is not there."""

import logging

import numpy as np

from calibrate.spots import proposed_in
from engine.bundle import Network
from engine.datasets import Dataset
from train.augmentation.compositor import Subject
from train.fitting.objectives import pool_for
from train.recipe import Recipe

MOST_A_PICTURE = 6

log = logging.getLogger(__name__)


def false_spots_in(dataset: Dataset, recipe: Recipe, detector: Network | None) -> list[Subject]:
    if detector is None:
        return []
    sources = [source for source in pool_for(dataset, "train", recipe).sources if not source.annotation.is_sick]
    sightings = proposed_in(detector, [source.annotation for source in sources])
    subjects = []
    for source, seen in zip(sources, sightings, strict=True):
        sides = np.array(seen.ground.box[2:])
        false = [proposal for proposal in seen.proposals if seen.is_false(proposal.box)][:MOST_A_PICTURE]
        subjects += [
            Subject(source, one.box.centre / sides, None, one.leaf_px * source.size[0] / sides[0]) for one in false
        ]
    log.info("the detector has %d false spots in %d training pictures", len(subjects), len(sources))
    return subjects
