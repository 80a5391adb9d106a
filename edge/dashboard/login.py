"""The pages' password, and who has given it."""

import hashlib
import math
import os
import secrets
import threading
import time
import unicodedata
from collections import deque
from contextlib import suppress
from pathlib import Path

import argon2

from edge.dashboard.estate import RequestError
from edge.state import StateError, read_versioned, versioned
from engine.runtime.atomic import replacing

PASSWORD_FILE = "password.json"
FORMAT_VERSION = 1
SHORTEST, LONGEST = 10, 200
SESSION_S, MOST_SESSIONS = 30 * 86_400, 1000
# Wrong passwords in each window: from one address, and from all together.
WINDOW_S, ATTEMPTS, ATTEMPTS_IN_ALL = 300, 5, 100


class WrongPasswordError(RequestError):
    pass


class TooManyAttemptsError(RequestError):
    def __init__(self, wait_s: float) -> None:
        super().__init__(f"too many wrong passwords; try again in {math.ceil(wait_s / 60)} min")
        self.wait_s = math.ceil(wait_s)


def set_password(state: Path, password: str) -> None:
    if not SHORTEST <= len(password) <= LONGEST:
        raise RequestError(f"a password has {SHORTEST} to {LONGEST} characters; a few words make a good one")
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    hashed = argon2.PasswordHasher().hash(_as_bytes(password))
    with replacing(state / PASSWORD_FILE, 0o600) as file:
        file.write(versioned({"hash": hashed}, FORMAT_VERSION))
        if os.geteuid() == 0:  # `sudo edge password` must not lock a service out
            os.fchown(file.fileno(), state.stat().st_uid, state.stat().st_gid)


class Login:
    """Sessions are kept in memory. A restart ends them, and so does a new password, which needs no restart."""

    def __init__(self, state: Path) -> None:
        self._path, self._lock = state / PASSWORD_FILE, threading.Lock()
        self._sessions: dict[bytes, tuple[str, float]] = {}  # by the token's hash: the password's, and the end
        self._failures: deque[tuple[float, str]] = deque()
        self._stored_hash()

    def enter(self, password: str, address: str) -> str:
        """A session's token. One attempt is checked at a time, so that none slips past the count."""
        with self._lock:
            now, stored = time.monotonic(), self._stored_hash()
            while self._failures and now - self._failures[0][0] > WINDOW_S:
                self._failures.popleft()
            own = [failure for failure in self._failures if failure[1] == address]
            for failures, most in ((own, ATTEMPTS), (self._failures, ATTEMPTS_IN_ALL)):
                if len(failures) >= most:
                    raise TooManyAttemptsError(failures[0][0] + WINDOW_S - now)
            try:
                argon2.PasswordHasher().verify(stored, _as_bytes(password))
            except argon2.exceptions.VerificationError:
                self._failures.append((now, address))
                raise WrongPasswordError("that is not the password") from None
            if len(self._sessions) >= MOST_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
            self._sessions[_digest(token := secrets.token_urlsafe())] = stored, now + SESSION_S
            return token

    def admits(self, token: str) -> bool:
        given_under, ends_s = self._sessions.get(_digest(token), ("", 0))
        with suppress(StateError):  # the login page then says what is wrong with the file
            return time.monotonic() < ends_s and given_under == self._stored_hash()
        return False

    def leave(self, token: str) -> None:
        with self._lock:
            self._sessions.pop(_digest(token), None)

    def _stored_hash(self) -> str:
        fix = f"run: edge password --state {self._path.parent}"
        try:
            stored = read_versioned(self._path, FORMAT_VERSION)
            argon2.extract_parameters(stored["hash"])
        except FileNotFoundError:
            raise StateError(f"off loopback the pages need a password, and none is set; {fix}") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise StateError(f"{self._path} is damaged; {fix}") from None
        return stored["hash"]


def _as_bytes(password: str) -> bytes:
    """A phone and a terminal may store one accent in two ways."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
