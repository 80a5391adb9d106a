"""Bundles of formats 1 to 3 as format 4. No other code knows of them.

They hold one classifier, which goes on naming. What is damage becomes the starter's answer.
"""

import json
import math
from collections import defaultdict
from typing import Any

import numpy as np

from engine.bundle.archive import Archive, checksum
from engine.postprocessing.heads import Head
from engine.postprocessing.prototypes import floored
from engine.preprocessing.inputs import LEAF_CONTEXT, PHOTO_CONTEXT
from engine.results import damage_mask
from engine.runtime.arrays import pack_arrays, unpack_arrays

SURE_NAME_DOUBT = 0.49  # what those formats took off the log of a distance, for a name that the network was sure of
GATE_GAIN = 2  # their gate chose between two sets of classes. In one softmax it also has to outweigh their logits

Arrays = dict[str, np.ndarray]


def migrated(old: Archive, starter: Archive) -> Archive:
    manifest, members = old
    calibration, reference = manifest["calibration"], unpack_arrays(members["reference.npz"])
    lessons = _lessons(members.get("lessons.npz"))
    prototypes = _prototypes(unpack_arrays(members["features.npz"]), lessons)
    radii = np.array(calibration.get("reaches", ()), float)
    if len(radii) and (limit := calibration.get("max_doubt")) is not None:
        radii[~prototypes["is_added"]] *= math.exp(min(limit + SURE_NAME_DOUBT, 20))
    is_staged = "scenes" in manifest["training"].get("recipe", {}).get("augmentations", ())
    classifier = {
        "id": _id_of(old),
        "architecture": manifest["architecture"]["name"],
        "preprocessing": manifest["preprocessing"] | {"context": LEAF_CONTEXT if is_staged else PHOTO_CONTEXT},
        "labels": manifest["labels"][: reference["logits"].shape[1]],
        "int8_ranges": manifest.get("int8_ranges", {}),
        "training": manifest["training"],
    }
    names = _names(manifest, lessons, reference["features"].shape[1], classifier["labels"])

    networks, theirs = starter.manifest["networks"], starter.manifest["calibration"]
    kept = ("temperature", "min_confidence", "unchecked_labels", "unfamiliar")
    new_manifest = {
        "labels": manifest["labels"],
        "calibration": {name: calibration[name] for name in kept if name in calibration}
        | {"threshold": theirs["threshold"], "radii": radii.round(3).tolist()},
        "networks": {"detector": networks["detector"], "verifier": networks["classifier"], "classifier": classifier},
    }
    new_members = {name.replace("classifier.", "verifier."): content for name, content in starter.members.items()} | {
        "classifier.onnx": members["network.onnx"],
        "classifier.reference.npz": members["reference.npz"],
        "classifier.prototypes.npz": pack_arrays(**prototypes),
        "names.npz": names.pack(),
    }
    return Archive(new_manifest, new_members)


def _id_of(old: Archive) -> str:
    """The id that it had, which an unfinished run's checkpoint knows it by."""
    manifest, members = old
    deciding = [checksum(members["network.onnx"]), *(manifest[k] for k in ("labels", "preprocessing", "calibration"))]
    deciding += [checksum(members["lessons.npz"])] if "lessons.npz" in members else []
    return checksum(json.dumps(deciding).encode())[:8]


def _lessons(packed: bytes | None) -> list[Arrays]:
    lessons: dict[int, Arrays] = defaultdict(dict)
    for key, array in unpack_arrays(packed).items() if packed else ():
        number, name = key.split(".")
        lessons[int(number)][name] = array
    return [lessons[number] for number in sorted(lessons)]


def _prototypes(arrays: Arrays, lessons: list[Arrays]) -> Arrays:
    if "centres" not in arrays:  # format 1 has one mean and one variance for each class
        mean, count = arrays["mean"], arrays["count"]
        scale = floored(np.sqrt(np.average(arrays["variance"], 0, count)))
        arrays = {"centres": mean, "classes": np.arange(len(mean)), "counts": count, "scale": scale}
        arrays |= {"axes": mean[:0], "deviations": count[:0]}
    added = [centre for lesson in lessons for centre in lesson["centres"]]
    return arrays | {"is_added": np.isin(np.arange(len(arrays["centres"])), added)}


def _names(manifest: dict[str, Any], lessons: list[Arrays], features: int, own_labels: list[str]) -> Head:
    """A lesson without a gate was a second opinion on the network's own classes. One with a gate was an estate's."""
    head = Head.of_logits(features, own_labels, manifest["calibration"]["temperature"])
    for lesson in lessons:
        if not (is_disease := damage_mask(manifest["labels"])[lesson["classes"]]).any():
            continue
        classes, weight, bias = (lesson[part][is_disease] for part in ("classes", "weight", "bias"))
        taught = Head.of_features(classes, weight, bias, head.width)
        if len(lesson["centres"]):
            gate = GATE_GAIN * lesson["gate"]
            head = head.beside(taught, gate[:-1], gate[-1])
        else:
            head = taught.plus(head, float(lesson["habit"]))
    return head
