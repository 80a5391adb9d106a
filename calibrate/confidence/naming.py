"""A second opinion on which disease it is, from all of the network's features.

A network that is trained to ignore a photo's light and surroundings judges damage better on another farm, and names
it worse on its own. So the names are fitted again, on plain photos, and what it says of damage is left as it is.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from calibrate.confidence.regression import SHARPNESSES, Regression
from engine.postprocessing.heads import Lesson
from engine.postprocessing.prototypes import Atlas

HABITS = (0, 0.25, 0.5, 0.75, 1)
MIN_PHOTOS, MIN_GAIN = 50, 0.05  # to validate on; and of their log loss


def fit_naming(
    atlas: Atlas, features: np.ndarray, targets: np.ndarray, is_val: np.ndarray, before: np.ndarray
) -> list[Lesson]:
    """For sick photos, by photo and view. `before` is the validation photos' chances. None unless it clearly helps."""
    classes = np.unique(targets[~is_val])
    if len(classes) < 2 or is_val.sum() < MIN_PHOTOS or not np.isin(targets, classes).all():
        return []
    regression, kinds = Regression(atlas, features), np.isin(np.arange(before.shape[1]), classes)
    trial, whole = (
        Lesson(classes, *regression.of_classes(photos, targets[photos]))
        for photos in (np.flatnonzero(~is_val), np.arange(len(targets)))
    )

    def tuned(lesson: Lesson, sharpness: float, habit: float) -> Lesson:
        return replace(lesson.sharpened(sharpness), habit=np.array(habit))

    def loss(pair: tuple[float, float]) -> float:
        chances = tuned(trial, *pair).chances(features[is_val, 0], before, kinds, np.zeros_like(kinds))
        return float(-np.log(chances[np.arange(len(chances)), targets[is_val]] + 1e-3).mean())

    best = min(product(SHARPNESSES, HABITS), key=loss)
    return [tuned(whole, *best)] if loss(best) < loss((0, 1)) - MIN_GAIN else []
