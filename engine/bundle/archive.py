"""The model bundle: one zip file that holds everything needed to run a network or to go on training it."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import BundleError
from engine.preprocessing.inputs import Preprocessing
from engine.results import Calibration
from engine.runtime.atomic import replacing
from engine.runtime.precisions import Precision

FORMAT_VERSION = 3  # docs/bundle.md says what each adds
STARTER = Path(__file__).parents[1] / "starter" / "starter.bundle"
MANIFEST, NETWORK, FEATURES, REFERENCE = "manifest.json", "network.onnx", "features.npz", "reference.npz"
LESSONS = "lessons.npz"
MAX_UNPACKED_BYTES = 1 << 30
FIXED_TIME = (1980, 1, 1, 0, 0, 0)  # so that equal bundles are equal files


@dataclass(frozen=True, eq=False)
class Bundle:
    """`features` and `reference` are packed arrays; read them with `unpack_arrays`. See docs/bundle.md."""

    network: bytes = field(repr=False)
    architecture: dict[str, Any]
    labels: tuple[str, ...]
    preprocessing: Preprocessing
    calibration: Calibration
    features: bytes = field(repr=False)
    reference: bytes = field(repr=False)
    training: dict[str, Any] = field(repr=False)
    int8_ranges: dict[str, float] = field(default_factory=dict, repr=False)  # by layer; the others stay in float
    lessons: bytes = field(default=b"", repr=False)  # their classes come after the network's own in `labels`

    @cached_property
    def checksums(self) -> dict[str, str]:
        return {name: hashlib.sha256(content).hexdigest() for name, content in self._parts().items()}

    @cached_property
    def id(self) -> str:
        """The `model` of a message. It follows the weights, labels, preprocessing, calibration and lessons."""
        deciding = [self.checksums[NETWORK], self.labels, asdict(self.preprocessing), self.calibration.stored()]
        deciding += [self.checksums[LESSONS]] if self.lessons else []
        return hashlib.sha256(json.dumps(deciding).encode()).hexdigest()[:8]

    def graph_checksum(self, precision: Precision) -> str:
        """Of all that the graph in this precision is derived from."""
        ranges = self.int8_ranges if precision is Precision.INT8 else {}
        return hashlib.sha256(json.dumps([self.checksums[NETWORK], ranges], sort_keys=True).encode()).hexdigest()

    @property
    def is_adapted(self) -> bool:
        return "adapted" in self.training

    def digests(self, split: str) -> set[str]:
        """Of the files that it was made from, as far as it knows: `train`, `val`, or the `twins` of train's."""
        return set(self.training.get("digests", {}).get(split, "").split())

    def require_int8_ranges(self) -> dict[str, float]:
        if not self.int8_ranges:
            raise BundleError("this bundle is not calibrated for INT8; run `edge calibrate int8` on it first")
        return self.int8_ranges

    def save(self, path: Path) -> None:
        manifest = {
            "format": FORMAT_VERSION,
            "architecture": self.architecture,
            "labels": self.labels,
            "preprocessing": asdict(self.preprocessing),
            "calibration": self.calibration.stored(),
            "training": self.training,
            "int8_ranges": self.int8_ranges,
            "sha256": self.checksums,
        }
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in {MANIFEST: json.dumps(manifest, indent=1).encode(), **self._parts()}.items():
                archive.writestr(zipfile.ZipInfo(name, FIXED_TIME), content)

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Bundle":
        """Read and verify a bundle; None is the starter, and so is "starter" unless there is such a file."""
        path = STARTER if path is None or (str(path) == "starter" and not Path(path).is_file()) else Path(path)
        if not path.is_file():
            raise BundleError(f"{path}: no such bundle file; give one from `edge adapt` or `edge train`, or `starter`")
        try:
            with zipfile.ZipFile(path) as archive:
                return cls._from_archive(archive, path)
        except PermissionError:
            raise BundleError(f"{path}: no permission to read it") from None
        except (
            zipfile.BadZipFile,
            zlib.error,
            OSError,
            EOFError,
            RuntimeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise BundleError(f"{path}: damaged, or not a Teascout bundle ({error}); copy it again") from error

    @classmethod
    def _from_archive(cls, archive: zipfile.ZipFile, path: Path) -> "Bundle":
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise BundleError(f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        manifest = json.loads(archive.read(MANIFEST))
        if manifest["format"] > FORMAT_VERSION:
            raise BundleError(
                f"{path}: bundle format {manifest['format']} is newer than the {FORMAT_VERSION} that this release "
                "reads; upgrade Teascout"
            )
        calibration = manifest["calibration"]
        lists = {name: tuple(values) for name, values in calibration.items() if isinstance(values, list)}
        bundle = cls(
            network=archive.read(NETWORK),
            architecture=manifest["architecture"],
            labels=tuple(manifest["labels"]),
            preprocessing=Preprocessing(**manifest["preprocessing"]),
            calibration=Calibration(**calibration | lists),
            features=archive.read(FEATURES),
            reference=archive.read(REFERENCE),
            training=manifest["training"],
            int8_ranges=manifest.get("int8_ranges", {}),
            lessons=archive.read(LESSONS) if LESSONS in manifest["sha256"] else b"",
        )
        for name, checksum in bundle.checksums.items():
            if manifest["sha256"][name] != checksum:
                raise ValueError(f"{name} does not match its checksum")
        return bundle

    def _parts(self) -> dict[str, bytes]:
        parts = {NETWORK: self.network, FEATURES: self.features, REFERENCE: self.reference}
        return parts | ({LESSONS: self.lessons} if self.lessons else {})


def pack_arrays(**arrays: Any) -> bytes:
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)
    return packed.getvalue()


def unpack_arrays(packed: bytes) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
        return dict(arrays)
