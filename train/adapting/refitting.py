"""Fitting a last layer that learns an estate's photos, and goes on answering as it did for all that it knew."""

from collections.abc import Sequence

import numpy as np

from engine.atlas import Atlas, floored
from engine.bundle import Bundle
from engine.graphs.head import Head
from engine.verdicts import HEALTHY, is_damage, probabilities

RECALLED_VIEWS, RECALLED_WEIGHT = 5000, 3.0
CURED_WEIGHT = 1.0
MIN_HEALTHY_PHOTOS = 4
RESTRAINT = 2e-3  # how much a change of the weights costs
WHITENING = 0.5
STEPS, RATE = 150, 0.05


class Refitter:
    """The old photos are gone, so features drawn from the bundle's atlas take their place, with its own answers."""

    def __init__(self, bundle: Bundle, labels: Sequence[str], seed: int) -> None:
        self.labels, self.temperature = labels, bundle.calibration.temperature
        self.damage = np.array([is_damage(label) for label in labels])
        self.known = np.array([labels.index(label) for label in bundle.labels])
        self.old, self.rng = Head.of(bundle.network), np.random.default_rng(seed)
        atlas = Atlas.unpack(bundle.features)
        self.recalled = self.recall(atlas, RECALLED_VIEWS)[0]

    def recall(self, atlas: Atlas, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Features and their old classes. Some lie part of the way to another class, as the doubtful photos do."""
        weights = np.sqrt(atlas.counts)
        centres = self.rng.choice(len(weights), count, p=weights / weights.sum())
        features = atlas.draw(centres, self.rng)
        pull = self.rng.uniform(-0.5, 0.5, (count, 1)).clip(min=0).astype(np.float32)
        return features + pull * (self.rng.permutation(features) - features), atlas.classes[centres]

    def fit(self, features: np.ndarray, targets: np.ndarray) -> Head:
        """`features` has several views of each photo."""
        views, answers = (
            features.reshape(-1, features.shape[2]),
            np.eye(len(self.labels))[targets.repeat(features.shape[1])],
        )
        balance = np.bincount(targets)[targets].repeat(features.shape[1]) ** -0.5
        parts = [
            (views, answers, balance / balance.sum()),
            (
                self.recalled,
                self._old_answers(self.recalled),
                np.full(RECALLED_VIEWS, RECALLED_WEIGHT / RECALLED_VIEWS),
            ),
        ]
        if HEALTHY in self.labels and (targets == self.labels.index(HEALTHY)).sum() < MIN_HEALTHY_PHOTOS:
            sick = answers @ self.damage > 0
            parts += [self._cured(views[sick], answers[sick])] if sick.any() else []
        return self._descend(*(np.concatenate(column).astype(np.float32) for column in zip(*parts, strict=True)))

    def _old_answers(self, features: np.ndarray) -> np.ndarray:
        answers = np.zeros((len(features), len(self.labels)))
        answers[:, self.known] = probabilities(self.old.logits(features), self.temperature)
        return answers

    def _cured(self, views: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Without healthy photos, the easiest lesson is that whatever looks like this estate is sick. So the sick
        views are also moved along the direction of damage, to where the old layer finds none."""
        healthy = self.labels.index(HEALTHY)
        before, after = (self._old_answers(x)[:, healthy].clip(1e-9, 1 - 1e-9) for x in (self.recalled, views))
        odds = np.log(before / (1 - before))
        direction = (odds - odds.mean()) @ self.recalled / np.square(odds - odds.mean()).sum()
        wanted = self.rng.uniform(-1, 4, len(views))
        moved = views + (wanted - np.log(after / (1 - after))).clip(min=0)[:, None] * direction
        old = self._old_answers(moved) * ~self.damage
        return moved, old + answers * (1 - old.sum(1, keepdims=True)), np.full(len(views), CURED_WEIGHT / len(views))

    def _descend(self, features: np.ndarray, answers: np.ndarray, weights: np.ndarray) -> Head:
        """Adam on the cross-entropy, from the old layer, in a space where no few directions outweigh the rest."""
        start = Head(
            np.zeros((len(self.labels), features.shape[1]), np.float32), np.zeros(len(self.labels), np.float32)
        )
        start.weight[:], start.bias[:] = (part.mean(0) for part in self.old)
        start.weight[self.known], start.bias[self.known] = self.old
        middle, scale = np.average(features, 0, weights), floored(features.std(0))
        scaled = (features - middle) / scale
        variances, axes = np.linalg.eigh(scaled[::2].T @ scaled[::2] / len(scaled[::2]))
        turn = (axes * (variances.clip(min=0) + 1) ** -WHITENING).astype(np.float32)
        inputs = np.column_stack([scaled @ turn, np.full(len(scaled), 3, np.float32)])
        base = start.logits(features) / np.float32(self.temperature)
        change, speed, energy = np.zeros((3, inputs.shape[1], len(self.labels)), np.float32)
        for step in range(1, STEPS + 1):
            errors = (probabilities(base + inputs @ change, 1).astype(np.float32) - answers) * weights[:, None]
            slope = inputs.T @ errors + RESTRAINT * change
            speed, energy = 0.9 * speed + 0.1 * slope, 0.99 * energy + 0.01 * np.square(slope).mean(0, keepdims=True)
            change -= RATE * min(1, 2 - 2 * step / STEPS) * speed / (np.sqrt(energy / (1 - 0.99**step)) + 1e-9)
        added = self.temperature * (turn @ change[:-1]).T / scale
        return Head(start.weight + added, start.bias + self.temperature * 3 * change[-1] - added @ middle)
