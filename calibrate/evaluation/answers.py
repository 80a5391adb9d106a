"""What the classifier and the node say of labelled pictures, clean or corrupted."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from calibrate.evaluation.corruptions import Corruption
from calibrate.evaluation.selection import classed
from calibrate.photos import view_of
from calibrate.spot_scores import spots_in
from calibrate.spots import Sighting, as_cropped
from engine.datasets import Sample
from engine.datasets.annotations import annotations_of
from engine.diagnoser import Diagnoser
from engine.images.pictures import read_picture
from engine.images.resize import resize
from engine.preprocessing.inputs import PHOTO_CONTEXT
from engine.preprocessing.pyramid import DECODED_SIDE, level_sizes
from engine.results import Diagnosis, Spot, Tile
from engine.runtime.cores import usable_cores
from engine.runtime.progress import track


class Answers(NamedTuple):
    """Under one condition. The first three have an entry for each sample that is scored by class."""

    shown: list[Sample]  # with the crop that the classifier saw
    probabilities: np.ndarray  # the classifier's opinion alone
    verdicts: list[Spot | Tile]  # the node's
    diagnoses: dict[Path, Diagnosis]  # of every picture


def answers_to(
    diagnoser: Diagnoser, samples: Sequence[Sample], conditions: Sequence[Corruption | None], description: str
) -> list[Answers]:
    """For each of the conditions, where None leaves the pictures clean."""
    by_path: dict[Path, list[Sample]] = {}
    for sample in samples:
        by_path.setdefault(sample.path, []).append(sample)
    with ThreadPoolExecutor(usable_cores()) as pool:
        work = pool.map(partial(_picture_answers, diagnoser, conditions), by_path.values(), count())
        pictures = list(track(work, description, len(by_path)))
    return [
        Answers(
            [sample for part in parts for sample in part.shown],
            np.concatenate([part.probabilities for part in parts]),
            [verdict for part in parts for verdict in part.verdicts],
            {path: diagnosis for part in parts for path, diagnosis in part.diagnoses.items()},
        )
        for parts in zip(*pictures, strict=True)
    ]


def _picture_answers(
    diagnoser: Diagnoser, conditions: Sequence[Corruption | None], samples: Sequence[Sample], seed: int
) -> list[Answers]:
    (annotation,), way, scored = annotations_of(samples), diagnoser.bundle.classifier.preprocessing, classed(samples)
    picture = read_picture(annotation.path, DECODED_SIDE)
    if any(conditions):
        # A blur of so many pixels has to mean the same for a phone's photo as for a frame.
        picture = replace(picture, pixels=resize(picture.pixels, *level_sizes(picture.width, picture.height)[0]))
    clean = diagnoser.search(picture, 1)
    # A classifier that learnt from whole photos is scored on them, as papers do. Any other knows only crops.
    seen = Sighting(annotation, clean.tiles[0], clean.proposals, [])
    shown = scored if way.context == PHOTO_CONTEXT else as_cropped(scored, [seen], way.context)
    views, each = [view_of(sample, way) for sample in shown], []
    for corrupt in conditions:
        search, changed = clean, views
        if corrupt:
            search = diagnoser.search(replace(picture, pixels=corrupt(picture.pixels, np.random.default_rng(seed))), 1)
            changed = [corrupt(view, np.random.default_rng(seed)) for view in views]
        diagnosis = diagnoser.examine(search)
        verdicts = [_verdict_on(sample, diagnosis, search.tiles[0]) for sample in scored]
        each.append(Answers(shown, _opinions(diagnoser, changed), verdicts, {annotation.path: diagnosis}))
    return each


def _opinions(diagnoser: Diagnoser, views: list[np.ndarray]) -> np.ndarray:
    if not views:
        return np.empty((0, len(diagnoser.bundle.labels)))
    outputs = diagnoser.runners["classifier"].run(diagnoser.bundle.classifier.preprocessing.batch_of(views))
    return diagnoser.postprocessor.label_probabilities(outputs)


def _verdict_on(sample: Sample, diagnosis: Diagnosis, ground: Tile) -> Spot | Tile:
    """A photo's is that of the whole. A box's is that of the surest spot in it."""
    if not sample.crop:
        return diagnosis.tiles[0]
    return next((diagnosis.spots[index] for index in spots_in(sample.crop, diagnosis)), ground)
