"""Files that this machine derives from a bundle and can derive again."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from engine.runtime.atomic import replacing

FORMAT_VERSION = 1
DIGEST_BYTES = 32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CacheFile:
    """Named after all that it depends on, so a stale one is never found; and it starts with its own checksum."""

    path: Path

    @classmethod
    def of(cls, kind: str, *depends_on: object) -> "CacheFile":
        key = hashlib.sha256(json.dumps([FORMAT_VERSION, *depends_on], sort_keys=True).encode()).hexdigest()[:24]
        return cls(platformdirs.user_cache_path("teascout") / f"{key}.{kind}")

    def read(self) -> bytes | None:
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        if hashlib.sha256(content := stored[DIGEST_BYTES:]).digest() != stored[:DIGEST_BYTES]:
            log.warning("%s is damaged, and will be made again", self.path)
            return None
        return content

    def write(self, content: bytes) -> None:
        """A full or read-only disk costs time at the next start, and is no reason to stop now."""
        try:
            with replacing(self.path) as file:
                file.write(hashlib.sha256(content).digest() + content)
        except OSError as error:
            log.warning("cannot write %s (%s); set XDG_CACHE_HOME to a folder with room", self.path, error.strerror)
