"""Knowing a file again under another name, or on another machine."""

import hashlib
from pathlib import Path

PIECE_BYTES, PIECES = 1 << 16, 16


def fingerprint(path: Path) -> str:
    """From its size and from pieces spread over it, so that an hour of video takes no longer than a photo."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(PIECE_BYTES, size // PIECES)):
            file.seek(start)
            digest.update(file.read(PIECE_BYTES))
    return digest.hexdigest()[:32]
