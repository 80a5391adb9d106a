"""Fitting the prototypes in a network's feature space, and how far from them a view may be and still get a name."""

import numpy as np

from engine.postprocessing.prototypes import Prototypes, floored

MAX_CENTRES, VIEWS_A_CENTRE, AXES = 12, 24, 96
VIEWS_AN_AXIS = 6
USUAL_UNFAMILIAR = 0.005  # the share of held-out photos that may lose their name
USUAL_RADIUS = 1.5  # for a centre that no held-out photo has tested
TRUSTED_PHOTOS = 8  # with this many, a class's own distances count as much as those of all classes


def fit_prototypes(features: np.ndarray, targets: np.ndarray) -> Prototypes:
    centres, classes, nearest = cluster(features, targets)
    offsets = features - centres[nearest]
    scale = floored(offsets.std(0))
    kept = min(AXES, len(features) // VIEWS_AN_AXIS, len(scale) // 2)
    variances, axes = _principal_axes(offsets / scale, kept)
    rest = np.sqrt(max((np.square(offsets / scale).mean(0).sum() - variances.sum()) / (len(scale) - kept), 1e-3))
    deviations = np.maximum(np.sqrt(variances) / rest, 1)
    return Prototypes(
        centres, classes, np.bincount(nearest), scale * rest, axes, deviations, np.zeros(len(centres), bool)
    )


def _principal_axes(offsets: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest variances and their axes, by subspace iteration (Halko et al., 2011). A whole SVD takes minutes."""
    basis = np.random.default_rng(0).standard_normal((offsets.shape[1], count + 16), np.float32)
    for _ in range(4):
        basis = offsets.T @ np.linalg.qr(offsets @ basis)[0]
    _, strengths, axes = np.linalg.svd(basis.T, full_matrices=False)
    return np.square(strengths[:count]) / len(offsets), axes[:count]


def cluster(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """k-means within each class. Gives the centres, their classes, and each view's centre."""
    scaled, nearest, classes = features / floored(features.std(0)), np.zeros(len(features), int), list[int]()
    for target in np.unique(targets):
        own = scaled[targets == target]
        count = min(max(len(own) // VIEWS_A_CENTRE, 1), MAX_CENTRES)
        means = own[np.random.default_rng(0).choice(len(own), count, replace=False)]
        for _ in range(12):
            used, member = np.unique((np.square(means).sum(1) - 2 * own @ means.T).argmin(1), return_inverse=True)
            means = np.array([own[member == index].mean(0) for index in range(len(used))])
        nearest[targets == target] = len(classes) + member
        classes += [target] * len(means)
    centres = np.array([features[nearest == index].mean(0) for index in range(len(classes))])
    return centres, np.array(classes), nearest


def own_distances(prototypes: Prototypes, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """From each view to the nearest centre of its own class; infinite where that has none."""
    return np.where(prototypes.classes == targets[:, None], prototypes.distances(features), np.inf).min(1)


def fit_radii(
    distances: np.ndarray, targets: np.ndarray, classes: np.ndarray, unfamiliar: float = USUAL_UNFAMILIAR
) -> tuple[float, ...]:
    """One for each of `classes`, from held-out photos. Each has its own usual distance, and all share a margin."""
    logs, targets = np.log(distances[np.isfinite(distances)] + 1e-6), targets[np.isfinite(distances)]
    if not len(logs):
        return (USUAL_RADIUS,) * len(classes)
    overall = np.median(logs)
    usual = dict.fromkeys(classes.tolist(), overall)
    for target in np.unique(targets).tolist():
        own = logs[targets == target]
        usual[target] = (len(own) * np.median(own) + TRUSTED_PHOTOS * overall) / (len(own) + TRUSTED_PHOTOS)
    margin = _upper_limit(logs - [usual[target] for target in targets.tolist()], unfamiliar)
    return tuple(round(float(np.exp(usual[target] + margin)), 3) for target in classes.tolist())


def _upper_limit(values: np.ndarray, beyond: float) -> float:
    """With some room, since a few photos say little about the farthest that the next hundred will lie."""
    return float(np.quantile(values, 1 - beyond)) + 5 / len(values)
