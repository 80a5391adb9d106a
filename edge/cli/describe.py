"""`edge describe`."""

import json
from pathlib import Path

from edge.cli.options import BundleArgument, JsonOption
from edge.cli.terminal import show


def describe(bundle: BundleArgument = Path("starter"), as_json: JsonOption = False) -> None:
    """Say what a bundle is, and what it can name."""
    from engine.bundle import Bundle

    opened = Bundle.load(bundle)
    unchecked, training = opened.calibration.unchecked_labels, opened.training
    facts = {
        "model": opened.id,
        "architecture": opened.classifier.architecture,
        "detector": "its own" if opened.has_own_detector else "the starter's",
        "classes": [label for label in opened.labels if label not in unchecked],
        "answered_as_unknown": list(unchecked),
        "pruned_from": training.get("pruning", {}).get("from"),
        "adapted_from": [step["from"] for step in training.get("adapted", ())],
        "false_alarms": opened.calibration.false_alarms,
        "int8_layers": sum(len(network.int8_ranges) for network in opened.networks.values()),
    }
    if as_json:
        show(json.dumps(facts))
        return
    for name, fact in facts.items():
        if fact:
            show(f"{name.replace('_', ' '):<21}{', '.join(fact) if isinstance(fact, list) else fact}")
