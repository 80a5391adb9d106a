"""An estate's answer to the first question, learnt from single spots."""

from collections.abc import Sequence

import numpy as np

from calibrate.adaptation.photos import Seen
from calibrate.confidence.regression import Regression
from engine.bundle import Bundle
from engine.postprocessing.heads import Head
from engine.postprocessing.prototypes import Prototypes
from engine.results import damage_mask

# In logits, how far a taught spot should be from the threshold. A spot that is only like it moves less far.
TRUE_MARGIN, FALSE_MARGIN = 3.0, 6.0
RECALLED_SPOTS, MAX_SPOTS = 600, 1200


def damage_head_for(old: Bundle, photos: Sequence[Seen], rng: np.random.Generator) -> bytes:
    """The old head, and a ridge regression on what it gets wrong. The damage that it knew is to stay where it is.

    Without false spots there is nothing to tell the true ones from, so the head stays.
    """
    head, verifier = Head.unpack(old.damage_head), old.verifier or old.classifier
    true = [look.evidence for photo in photos if photo.is_sick for look in photo.looks[:1]][:MAX_SPOTS]
    false = [look.evidence for photo in photos if not photo.is_sick for look in photo.looks][:MAX_SPOTS]
    if not false:
        return old.damage_head
    evidence, side = np.array(true + false), np.repeat([1, -1], [len(true), len(false)])
    margins = np.where(side > 0, TRUE_MARGIN, FALSE_MARGIN)
    lacking = side * np.maximum(margins - side * (head(evidence)[:, 0] - old.calibration.threshold), 0)
    prototypes = Prototypes.unpack(verifier.prototypes)
    own = ~prototypes.is_added
    is_damage = own & damage_mask(verifier.labels)[prototypes.classes * own]
    recalled = prototypes.draw(RECALLED_SPOTS, rng, is_damage)[0]
    regression = Regression(prototypes, evidence[:, None, : recalled.shape[1]], recalled)
    weight, bias = regression.against_others(np.arange(len(evidence)), lacking)
    return Head.of_features(head.classes, weight, bias, head.width).plus(head).pack()
