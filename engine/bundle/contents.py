"""What a bundle holds: everything needed to run its networks, or to go on training them. See docs/bundle.md."""

import json
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from engine.bundle.archive import FORMAT_VERSION, Archive, checksum, naming_faults
from engine.bundle.migration import migrated
from engine.errors import BundleError
from engine.preprocessing.inputs import Preprocessing
from engine.runtime.precisions import Precision

STARTER = Path(__file__).parents[1] / "starter" / "starter.bundle"
ROLES = ("detector", "verifier", "classifier")
NETWORK_MEMBERS = {"graph": "onnx", "reference": "reference.npz", "prototypes": "prototypes.npz"}
HEAD_MEMBERS = {"damage_head": "damage.npz", "names_head": "names.npz"}


@dataclass(frozen=True)
class Calibration:
    threshold: float = 0.0  # a spot is damage if the damage head gives more
    false_alarms: float | None = None  # the share of healthy views that the user allowed the threshold to flag
    temperature: float = 1.0
    min_confidence: float = 0.5  # for a name
    unchecked_labels: tuple[str, ...] = ()  # too few validation photos to trust, so answered as unknown
    radii: tuple[float, ...] = ()  # how far from each prototype a crop is still familiar; none for any distance
    unfamiliar: float | None = None  # the share of known sick photos that the user allowed to go unnamed


@dataclass(frozen=True, eq=False)
class Network:
    """`reference` and `prototypes` are packed arrays."""

    id: str  # of its weights, by which a checkpoint knows its parent and its teacher
    architecture: str
    preprocessing: Preprocessing
    graph: bytes = field(repr=False)
    labels: tuple[str, ...] = ()  # of its logits. A detector has none
    reference: bytes = field(default=b"", repr=False)
    prototypes: bytes = field(default=b"", repr=False)
    int8_ranges: dict[str, float] = field(default_factory=dict, repr=False)  # by layer; the others stay in float
    training: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def is_detector(self) -> bool:
        return not self.labels

    @cached_property
    def checksum(self) -> str:
        return checksum(self.graph)

    def checksum_in(self, precision: Precision) -> str:
        """Of all that the graph in this precision is derived from."""
        ranges = self.int8_ranges if precision is Precision.INT8 else {}
        return checksum(json.dumps([self.checksum, ranges], sort_keys=True).encode())

    def require_int8_ranges(self) -> dict[str, float]:
        if not self.int8_ranges:
            raise BundleError("this bundle is not calibrated for INT8; run `edge calibrate int8` on it first")
        return self.int8_ranges


@dataclass(frozen=True, eq=False)
class Bundle:
    """The detector, the verifier and the damage head say whether a spot is damage. The rest names it."""

    detector: Network
    verifier: Network | None  # None where the classifier looks at a crop for both questions
    classifier: Network
    labels: tuple[str, ...]  # the classifier's, and then those that `edge adapt` added
    calibration: Calibration
    damage_head: bytes = field(repr=False)
    names_head: bytes = field(repr=False)

    @property
    def networks(self) -> dict[str, Network]:
        """By role."""
        return {role: network for role in ROLES if (network := getattr(self, role))}

    @cached_property
    def id(self) -> str:
        """The `model` of a message. It follows all that decides a verdict."""
        networks = [
            [role, network.checksum, checksum(network.prototypes), network.labels, asdict(network.preprocessing)]
            for role, network in self.networks.items()
        ]
        deciding = [networks, self.labels, asdict(self.calibration), checksum(self.damage_head + self.names_head)]
        return checksum(json.dumps(deciding).encode())[:8]

    @property
    def training(self) -> dict[str, Any]:
        return self.classifier.training

    @property
    def is_adapted(self) -> bool:
        return "adapted" in self.training

    @property
    def has_own_detector(self) -> bool:
        """Whether it was trained with the classifier, and is not the starter's beside another's."""
        return bool(self.training.get("has_own_detector"))

    def digests(self, split: str) -> set[str]:
        """Of the files that it was made from, as far as it knows: `train`, `val`, or the `twins` of train's."""
        return set(self.training.get("digests", {}).get(split, "").split())

    def naming_with(self, classifier: Network, names_head: bytes) -> "Bundle":
        """Another classifier, not yet calibrated, behind this bundle's whole answer to what is damage."""
        calibration, verifier = Calibration(self.calibration.threshold), self.verifier or self.classifier
        return Bundle(self.detector, verifier, classifier, classifier.labels, calibration, self.damage_head, names_head)

    def save(self, path: Path) -> None:
        members, networks = {name: getattr(self, part) for part, name in HEAD_MEMBERS.items()}, {}
        for role, network in self.networks.items():
            networks[role] = {part.name: getattr(network, part.name) for part in fields(network)}
            networks[role]["preprocessing"] = asdict(network.preprocessing)
            members |= {f"{role}.{ending}": networks[role].pop(part) for part, ending in NETWORK_MEMBERS.items()}
        manifest = {"labels": self.labels, "calibration": asdict(self.calibration), "networks": networks}
        Archive(manifest, members).write(path)

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Bundle":
        """Read and verify a bundle; None is the starter, and so is "starter" unless there is such a file."""
        path = STARTER if path is None or (str(path) == "starter" and not Path(path).is_file()) else Path(path)
        with naming_faults(path):
            archive = Archive.read(path)
            is_current = archive.manifest["format"] == FORMAT_VERSION
            return cls._of(archive if is_current else migrated(archive, Archive.read(STARTER)))

    @classmethod
    def _of(cls, archive: Archive) -> "Bundle":
        manifest, members = archive
        networks: dict[str, Any] = {"verifier": None}
        for role, stored in manifest["networks"].items():
            parts: dict[str, Any] = {part: members[f"{role}.{ending}"] for part, ending in NETWORK_MEMBERS.items()}
            parts["preprocessing"] = Preprocessing(**stored["preprocessing"])
            networks[role] = Network(**_with_tuples(stored) | parts)
        heads: dict[str, Any] = {part: members[name] for part, name in HEAD_MEMBERS.items()}
        calibration = Calibration(**_with_tuples(manifest["calibration"]))
        return cls(**networks, labels=tuple(manifest["labels"]), calibration=calibration, **heads)


def _with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
