"""A bundle as a file: a zip of a manifest and the members that it has checksums of."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from engine.errors import BundleError
from engine.runtime.atomic import replacing

FORMAT_VERSION = 4
MANIFEST = "manifest.json"
MAX_UNPACKED_BYTES = 1 << 30
FIXED_TIME = (1980, 1, 1, 0, 0, 0)  # so that equal bundles are equal files
FAULTS = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, LookupError, TypeError, ValueError)


class Archive(NamedTuple):
    manifest: dict[str, Any]
    members: dict[str, bytes]

    @classmethod
    def read(cls, path: Path) -> "Archive":
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise BundleError(f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] > FORMAT_VERSION:
                raise BundleError(
                    f"{path}: bundle format {manifest['format']} is newer than the {FORMAT_VERSION} that this release "
                    "reads; upgrade Teascout"
                )
            members = {name: archive.read(name) for name in manifest["sha256"]}
        for name, content in members.items():
            if manifest["sha256"][name] != checksum(content):
                raise ValueError(f"{name} does not match its checksum")
        return cls(manifest, members)

    def write(self, path: Path) -> None:
        checksums = {name: checksum(content) for name, content in self.members.items()}
        manifest = json.dumps({"format": FORMAT_VERSION, **self.manifest, "sha256": checksums}, indent=1)
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in {MANIFEST: manifest.encode(), **self.members}.items():
                archive.writestr(zipfile.ZipInfo(name, FIXED_TIME), content)


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    """Around all that reads or interprets the file."""
    if not path.is_file():
        raise BundleError(f"{path}: no such bundle file; give one from `edge adapt` or `edge train`, or `starter`")
    try:
        yield
    except PermissionError:
        raise BundleError(f"{path}: no permission to read it") from None
    except FAULTS as error:
        raise BundleError(f"{path}: damaged, or not a Teascout bundle ({error}); copy it again") from error


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
