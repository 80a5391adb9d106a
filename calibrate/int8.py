"""Fitting INT8: each layer's input range, and which layers are too sensitive to round."""

import contextlib
import io
import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationMethod, create_calibrator

from calibrate.confidence.fitting import checked_classes
from calibrate.photos import batches, outputs_of, spread_over_classes, targets_of
from calibrate.scores import macro_f1
from engine.bundle import Bundle
from engine.datasets import Dataset, Sample
from engine.errors import BackendError, DataError, TeascoutError
from engine.graphs.int8 import QUANTISED_OPERATORS, OneBatch, int8_graph, quantisable_layers, quantised_only_in
from engine.graphs.precision import derive_graph
from engine.graphs.rules import check_rules
from engine.postprocessing.postprocessor import Judge
from engine.runners.base import Runner
from engine.runners.cpu import CpuRunner
from engine.runners.reference import check_reference
from engine.runtime.precisions import Precision
from engine.runtime.progress import track

RANGE_PHOTOS, SENSITIVITY_PHOTOS = 128, 16
PERCENTILE = 99.999  # the rarest activations are clipped, so that the rest get finer steps
SMALLEST_RANGE = 1e-6
FLOAT_SHARES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)  # of the layers, tried in turn
MAX_F1_LOSS = 0.01
# Mistakes can cancel out in F1, so the answers themselves have to stay too.
MIN_AGREEMENT = 0.97

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Int8Fit:
    bundle: Bundle
    float_layers: list[str]  # the most sensitive first
    float_f1: float
    int8_f1: float
    agreement: float


def fit_int8(bundle: Bundle, dataset: Dataset) -> Int8Fit:
    """Ranges and sensitivity come from the training photos. The validation photos only accept or refuse."""
    targets = targets_of(dataset.val, bundle.labels)
    checked = np.array(bundle.labels)[checked_classes(targets, len(bundle.labels))]
    scored = [label for label in checked if label not in bundle.calibration.unchecked_labels]
    if not dataset.train or not scored:
        raise DataError("INT8 needs training photos, and a class with enough validation photos to score; add photos")
    truth = np.array(bundle.labels)[targets]

    def answers_of(runner: Runner) -> np.ndarray:
        return Judge(bundle).answers(outputs_of(runner, dataset.val, bundle.preprocessing))

    photos = spread_over_classes(dataset.train, RANGE_PHOTOS)
    folded = derive_graph(bundle, Precision.FP32)
    ranges = _measure_ranges(folded, photos, bundle)
    quantised = int8_graph(folded, ranges, bundle.preprocessing)
    with CpuRunner(bundle.network) as exact:
        ranked = _most_sensitive_first(quantised, exact, photos[:SENSITIVITY_PHOTOS], bundle)
        before = answers_of(exact)
    float_f1 = macro_f1(before, truth, scored)

    for share in FLOAT_SHARES:
        in_float = ranked[: round(share * len(ranked))]
        candidate = replace(bundle, int8_ranges={name: ranges[name] for name in ranges if name not in in_float})
        graph = derive_graph(candidate, Precision.INT8)
        with CpuRunner(graph.SerializeToString(), Precision.INT8) as rounded:
            try:
                check_reference(rounded, bundle)
            except BackendError:
                outcome = "misses the reference outputs"
            else:
                after = answers_of(rounded)
                fit = Int8Fit(candidate, in_float, float_f1, macro_f1(after, truth, scored), np.mean(after == before))
                if float_f1 - fit.int8_f1 <= MAX_F1_LOSS and fit.agreement >= MIN_AGREEMENT:
                    check_rules(graph)
                    return fit
                outcome = f"has macro-F1 {fit.int8_f1:.3f} for {float_f1:.3f}, and keeps {fit.agreement:.1%} of answers"
        log.info("with %d of %d layers in float, INT8 %s", len(in_float), len(ranked), outcome)
    raise TeascoutError(f"refused: even with half of its layers in float, INT8 {outcome}; keep to FP16")


def _measure_ranges(folded: onnx.ModelProto, photos: Sequence[Sample], bundle: Bundle) -> dict[str, float]:
    # The calibrator prints as it goes, and standard output is for results.
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        onnx.save(folded, source := Path(folder, "float.onnx"))
        calibrator = create_calibrator(
            source,
            QUANTISED_OPERATORS,
            str(Path(folder, "probed.onnx")),
            CalibrationMethod.Percentile,
            extra_options={"symmetric": True, "percentile": PERCENTILE},
        )
        for batch in track(batches(photos, bundle.preprocessing), "measuring ranges"):
            calibrator.collect_data(OneBatch(batch))
        measured = calibrator.compute_data()
    return {
        layer: max(float(np.abs(measured[tensor].range_value).max()), SMALLEST_RANGE)
        for layer, tensor in quantisable_layers(folded).items()
    }


def _most_sensitive_first(
    quantised: onnx.ModelProto, exact: Runner, photos: Sequence[Sample], bundle: Bundle
) -> list[str]:
    """By how far the logits move when that layer alone is rounded."""
    batch = np.concatenate(list(batches(photos, bundle.preprocessing)))
    expected = exact.run(batch).logits
    harm = {}
    for layer in track(list(quantisable_layers(quantised)), "finding sensitive layers"):
        with CpuRunner(quantised_only_in(quantised, {layer}).SerializeToString()) as runner:
            harm[layer] = np.square(runner.run(batch).logits - expected).mean()
    return sorted(harm, key=harm.__getitem__, reverse=True)
