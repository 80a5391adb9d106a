"""A bundle's reference inputs and outputs, by which any back end or precision is checked."""

import numpy as np

from engine.bundle import pack_arrays
from engine.drawing import draw_canopy
from engine.preprocessing import Preprocessing
from engine.runners.base import Runner


def reference_views(preprocessing: Preprocessing) -> list[np.ndarray]:
    canopies = [draw_canopy(448, 448, seed, spotted_from_x=x) for seed, x in enumerate((448, 448, 224, 0))]
    return [preprocessing.resize(canopy) for canopy in canopies]


def record_reference(runner: Runner, preprocessing: Preprocessing) -> bytes:
    views = reference_views(preprocessing)
    return pack_arrays(views=np.stack(views), **runner.run(preprocessing.batch_of(views))._asdict())
