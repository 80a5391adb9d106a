"""The records of a patrol over badly hit canopy, without the camera or the model."""

import math
import random
import uuid

import numpy as np

from edge.capture.frames import Moment
from edge.messages import COVERAGE, FINDING, Record
from edge.position.fixes import Position

# A 1080p frame of new ground each second. Two thirds of its eight tiles are damaged, with 1.5 findings in each.
STRETCH_S, VIEWS, DAMAGED_VIEWS, FINDINGS = 6, 48, 32, 48
STRETCHES_A_SAMPLE = 12
COMMON, RARE = ("brown_blight", "mosquito_bug", "grey_blight", None), "blister_blight"
DAMAGE_MAP = (95 * np.exp(-np.square(np.indices((16, 16)) - 7.5).sum(0) / 30)).astype(int).ravel().tolist()
ORIGIN = {"kind": "patrol", "recording": None, "analysis": None}


def heavy_patrol(seconds, pictures):
    """Each stretch's records. One finding in a hundred is of a rare disease, and one in ten is revised."""
    rng = random.Random(0)
    for stretch in range(round(seconds / STRETCH_S)):
        at_s, records, name = stretch * STRETCH_S, [], uuid.uuid4().hex[:20]
        moment = Moment(
            "csi://0", 30 * at_s, None, at_s, position=Position(26.7512345, 94.2 + at_s / 1e5, 1.5), row="12"
        )
        views = [{"id": f"{name}.{n}", "status": "diseased", "label": COMMON[0]} for n in range(DAMAGED_VIEWS)]
        for number in range(FINDINGS):
            label, view = RARE if rng.random() < 0.01 else rng.choice(COMMON), views[number % DAMAGED_VIEWS]
            fields = _spot(rng, label) | {"track": FINDINGS * stretch + number, "views": [view["id"]], **ORIGIN}
            view.setdefault("findings", []).append(id := str(uuid.uuid4()))
            for revision in range(1 + (rng.random() < 0.1)):
                records.append(Record(FINDING, id, moment, fields, rng.choice(pictures), revision))
        counts = [("diseased", COMMON[0], DAMAGED_VIEWS), ("healthy", "healthy", VIEWS - DAMAGED_VIEWS)]
        fields = {"views": [dict(zip(("status", "label", "count"), one, strict=True)) for one in counts]}
        fields |= {"damaged": views, "damaged_px": 2500 * FINDINGS, "viewed_px": 259_200 * VIEWS, **ORIGIN}
        sample = None if stretch % STRETCHES_A_SAMPLE else rng.choice(pictures)
        yield [*records, Record(COVERAGE, str(uuid.uuid4()), moment, fields, sample)]


def _spot(rng, label):
    side = rng.randint(20, 80)
    return {
        "status": "diseased" if label else "unknown",
        "label": label,
        "confidence": round(rng.uniform(0.5, 1), 4),
        "area_px": round(math.pi / 4 * side**2),
        "candidates": [{"label": name, "probability": round(rng.random() / 3, 4)} for name in COMMON[:3]],
        "box": [1012, 540, side, side],
        "crop": [890, 420, 300, 300],
        "damage_map": DAMAGE_MAP,
        "looks": 12,
    }
