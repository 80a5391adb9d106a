"""The folder in which a node or a dashboard keeps what must outlive it."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from engine.errors import TeascoutError

MAX_NOTE_BYTES = 1 << 22


class StateError(TeascoutError):
    """A state folder, or a file in it, that cannot be used."""


def state_folder(given: Path | None) -> Path:
    return given.expanduser() if given else platformdirs.user_data_path("teascout")


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """A small JSON file in a format up to `version`. Raises ValueError if it is not one."""
    with path.open("rb") as file:
        stored = json.loads(file.read(MAX_NOTE_BYTES))
    if not isinstance(stored, dict) or not isinstance(stored.get("version"), int):
        raise ValueError("it states no version")
    if stored["version"] > version:
        raise StateError(f"{path} was written by a newer release; upgrade Teascout")
    return stored


def versioned(content: dict[str, Any], version: int) -> bytes:
    return json.dumps({"version": version, **content}, indent=1).encode()


@contextmanager
def locked(state: Path, user: str) -> Iterator[None]:
    """One `user` at a time. The kernel frees the lock however the process ends."""
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(state / f"{user}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise StateError(f"cannot use {state} for state ({error.strerror}); give another --state") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StateError(f"{state} is in use by another {user}; stop it, or give another --state") from None
        yield
    finally:
        os.close(lock)
