"""The settings of a training run, and the presets that they start from."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from engine.bundle import Network
from engine.errors import TeascoutError
from engine.preprocessing.inputs import LEAF_CONTEXT, PHOTO_CONTEXT, Preprocessing

USUAL_AUGMENTATIONS = ("scale", "rotate", "light", "colour", "blur", "noise", "transplant")
AUGMENTATIONS = (*USUAL_AUGMENTATIONS, "camera", "scenes", "lesions", "healing")
SCENES_A_PHOTO = 8  # in an epoch, since a scene shows only a part of what its photo can
FOCAL_GAMMAS = {"focal": 2.0, "cross-entropy": 0.0}
MIN_EPOCHS, MAX_EPOCHS, USUAL_VIEWS = 8, 60, 24_000


@dataclass(frozen=True)
class Recipe:
    arch: str = "wavelitenet"
    epochs: int | None = None  # None: as many as show the network about USUAL_VIEWS views
    batch_size: int = 16
    learning_rate: float = 5e-4
    cosine: bool = True  # or else the rate is constant
    weight_decay: float = 0.05  # AdamW's; with 0 it is Adam
    loss: str = "focal"
    augmentations: tuple[str, ...] = USUAL_AUGMENTATIONS
    balanced: bool = True  # whether small classes are drawn more often
    averaged: bool = True  # whether a running average of the weights is what is kept
    visushrink: bool = True
    # It comes with the preset or the parent bundle, and so need not be in a checkpoint's name for its run.
    denoise_levels: int = field(default=Preprocessing.denoise_levels, repr=False)
    size: int = 224
    seed: int = 0
    pretrained: bool = True
    sparsity: float = 0.0  # an L1 penalty on the batch norms' scales, for network slimming

    def __post_init__(self) -> None:
        if strangers := set(self.augmentations) - set(AUGMENTATIONS):
            raise TeascoutError(f"no augmentation is called {min(strangers)!r}; choose from {', '.join(AUGMENTATIONS)}")
        if {"lesions", "healing"} & set(self.augmentations) and not self.is_staged:
            raise TeascoutError("lesions are drawn and healed in scenes; add scenes to the augmentations")
        if self.loss not in FOCAL_GAMMAS:
            raise TeascoutError(f"no loss is called {self.loss!r}; choose {' or '.join(FOCAL_GAMMAS)}")

    @property
    def preprocessing(self) -> Preprocessing:
        context = LEAF_CONTEXT if self.is_staged else PHOTO_CONTEXT
        return Preprocessing(self.size, self.denoise_levels * self.visushrink, context)

    @property
    def is_staged(self) -> bool:
        return "scenes" in self.augmentations

    def changed(self, **settings: Any) -> "Recipe":
        """With those of `settings` that are not None."""
        return replace(self, **{name: value for name, value in settings.items() if value is not None})

    def epochs_for(self, photos: int) -> int:
        return self.epochs or min(max(round(USUAL_VIEWS / photos), MIN_EPOCHS), MAX_EPOCHS)

    def steps_per_epoch(self, photos: int) -> int:
        return math.ceil(photos * (SCENES_A_PHOTO if self.is_staged else 1) / self.batch_size)

    def rate_at(self, share_done: float) -> float:
        """The cosine ends at zero, and has a linear warm-up over its first twentieth."""
        shape = min(1, 20 * share_done) * (1 + math.cos(math.pi * share_done)) / 2 if self.cosine else 1
        return self.learning_rate * shape


_PLAIN_ADAM = Recipe(cosine=False, weight_decay=0, balanced=False, averaged=False, batch_size=16)
_FIELD = Recipe(
    arch="scout",
    batch_size=32,
    learning_rate=1e-3,
    loss="cross-entropy",
    augmentations=AUGMENTATIONS,
    denoise_levels=1,  # most noise is in the finest level, and small lesions are in the next ones
)
DETECTOR = _FIELD.changed(arch="detector", batch_size=16, learning_rate=1.5e-3, size=144)
PRESETS = {
    "teascout": Recipe(),
    "field": _FIELD,
    "canopy": _FIELD.changed(size=128),
    "wavelitenet": _PLAIN_ADAM.changed(
        arch="wavelitenet",
        learning_rate=5e-4,
        loss="focal",
        augmentations=("scale", "rotate", "light", "blur", "noise"),
        visushrink=True,
    ),
    "i-mobilenetv2": _PLAIN_ADAM.changed(
        arch="i-mobilenetv2",
        epochs=200,
        learning_rate=1e-3,
        loss="cross-entropy",
        augmentations=("rotate", "light", "colour", "noise"),
        visushrink=False,
    ),
}


def preset(name: str) -> Recipe:
    if name.lower() not in PRESETS:
        raise TeascoutError(f"no preset is called {name!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[name.lower()]


def recipe_for(parent: Network) -> Recipe:
    """To go on training it. One that was trained on scenes would forget without them what they taught."""
    is_staged, way = "scenes" in parent.training.get("recipe", {}).get("augmentations", ()), parent.preprocessing
    return (DETECTOR if parent.is_detector else PRESETS["field" if is_staged else "teascout"]).changed(
        arch=parent.architecture,
        size=way.size,
        visushrink=bool(way.denoise_levels),
        denoise_levels=way.denoise_levels,
    )
