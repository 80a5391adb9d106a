"""A network's reference inputs and outputs, by which any back end or precision is checked."""

from collections.abc import Callable

import numpy as np

from engine.bundle import Network
from engine.errors import BackendError
from engine.images.drawing import draw_canopy
from engine.preprocessing.inputs import Preprocessing
from engine.runners.base import Outputs, Runner, joined
from engine.runtime.arrays import pack_arrays, unpack_arrays
from engine.runtime.precisions import Precision

# Of `relative_error`. Rounding stays well inside these, and a wrong layer, layout or scale lands near 1.
TOLERANCE = {Precision.FP32: 0.005, Precision.FP16: 0.05, Precision.INT8: 0.3}


def reference_views(preprocessing: Preprocessing) -> list[np.ndarray]:
    canopies = [draw_canopy(448, 448, seed, spotted_from_x=x) for seed, x in enumerate((448, 448, 224, 0))]
    return [preprocessing.resize(canopy) for canopy in canopies]


def record_reference(runner: Runner, preprocessing: Preprocessing) -> bytes:
    views = reference_views(preprocessing)
    return pack_arrays(views=np.stack(views), **runner.run(preprocessing.batch_of(views)))


def check_reference(runner: Runner, network: Network, run: Callable[[np.ndarray], Outputs] | None = None) -> float:
    """The largest error on the reference inputs. Raises BackendError if it is past the precision's tolerance.

    `run` takes the place of the runner's own, to reach kernels that these inputs would not.
    """
    stored, run = unpack_arrays(network.reference), run or runner.run
    batch = network.preprocessing.batch_of(list(stored.pop("views")))
    # Singly as well as together, because an engine has other kernels for a batch of one.
    singly = joined([run(view[None]) for view in batch])
    error = float(np.max([relative_error(outputs, stored) for outputs in (singly, run(batch))]))
    if not error <= TOLERANCE[runner.precision]:
        kind = "detector" if network.is_detector else "classifier"
        raise BackendError(
            f"{runner.precision} on {runner.backend} does not reproduce the {kind}'s reference outputs "
            f"(error {error:.2g}, limit {TOLERANCE[runner.precision]}); try another --precision"
        )
    return error


def relative_error(found: Outputs, expected: Outputs) -> float:
    """The worst output's root-mean-square error, as a share of that output's own size; NaN if any value is."""
    errors = [
        np.sqrt(np.square(ours - theirs, dtype=float).mean() / max(np.square(theirs).mean(), 0.01))
        for ours, theirs in ((found[name], expected[name]) for name in expected)
    ]
    return float(np.max(errors))


def extreme_views(preprocessing: Preprocessing) -> list[np.ndarray]:
    """Black, white and each saturated colour, plain and as a chequerboard: what might overflow half precision."""
    colours = [255 * np.array([bits & 1, bits >> 1 & 1, bits >> 2], np.uint8) for bits in range(8)]
    squares = (np.indices((preprocessing.size, preprocessing.size)) // 8).sum(0)[..., None] % 2 == 0
    return [np.where(squares, colour, other) for colour in colours for other in (colour, 255 - colour)]
