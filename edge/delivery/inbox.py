"""The bundle that the dashboard has sent, or is sending. All of it is on disk, so a restart goes on from there."""

import hashlib
import logging
import os
import re
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from edge.delivery.protocol import BUILDING, FAILED, MAX_BUNDLE_BYTES, ORDER_ENDINGS, RECEIVING, RUNNING, TRYING
from edge.messages import Message
from edge.state import read_versioned, versioned
from engine.runtime.atomic import replacing

FORMAT_VERSION = 1
MOST_TRIES = 2  # a bundle may kill the process. The first time it may have been the power

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    id: str
    sha256: str
    size: int
    state: str = RECEIVING
    reason: str | None = None
    tries: int = 0


class Inbox:
    """Safe from several threads. `own_model` is the id of the model in the settings, which wins when it changes."""

    def __init__(self, state: Path, own_model: str | None, accepts: bool = True) -> None:
        self._folder, self._own_model, self._accepts = state / "models", own_model, accepts
        self._note, self._lock = self._folder / "sent.json", threading.RLock()
        self._order: Order | None = None
        self._running: str | None = None
        self._received = 0
        try:
            stored = read_versioned(self._note, FORMAT_VERSION)
            self._order, self._running = Order(**stored["order"]), stored["running"]
            if stored["own_model"] != own_model or not accepts:
                self.give_up("the node's own settings now choose its model")
        except FileNotFoundError:
            return
        except (ValueError, LookupError, TypeError):
            log.error("%s is damaged, so the node runs the model in its settings", self._note)
            return
        if self._order.state in (BUILDING, TRYING):
            if self._order.tries < MOST_TRIES:
                self.mark(self._order, BUILDING)
            else:
                self.mark(self._order, FAILED, f"the node died {MOST_TRIES} times while it tried this bundle")
        elif self._order.state == RECEIVING:
            self._resume(self._order)

    @property
    def running(self) -> Path | None:
        """The last bundle that passed its trial."""
        return self.path_of(self._running) if self._running else None

    def path_of(self, sha256: str) -> Path:
        return self._folder / f"{sha256}.bundle"

    def report(self) -> Message | None:
        if not (order := self._order):
            return None
        return {"order": order.id, "state": order.state, "received": self._received, "reason": order.reason}

    def is_current(self, order: Order) -> bool:
        return bool(self._order and self._order.id == order.id)

    def offer(self, id: str, sha256: str, size: int) -> None:
        if not re.fullmatch("[0-9a-f]{64}", sha256):  # it names a file
            raise ValueError("an offer's checksum is not one")
        with self._lock:
            if self.is_current(order := Order(id, sha256, size)):
                return
            self._order, self._received = order, 0
            if not self._accepts:
                self.mark(order, FAILED, "this node's settings have accept_models = false")
            elif not 0 < size <= MAX_BUNDLE_BYTES:
                self.mark(order, FAILED, f"larger than the limit of {MAX_BUNDLE_BYTES >> 20} MiB")
            else:
                self.mark(order, RECEIVING)
                self._resume(order)

    def wanted(self) -> Message | None:
        with self._lock:
            order = self._order
            return {"order": order.id, "offset": self._received} if order and order.state == RECEIVING else None

    def take(self, id: str, offset: int, chunk: bytes) -> None:
        with self._lock:
            if not (order := self._order) or self.wanted() != {"order": id, "offset": offset}:
                return
            if not chunk:
                self.mark(order, FAILED, "the dashboard no longer has it to send")
                return
            try:
                with self.path_of(order.sha256).open("ab") as file:
                    file.write(chunk[: order.size - offset])
            except OSError as error:
                self.mark(order, FAILED, f"it cannot be stored on the node ({error.strerror})")
            else:
                self._resume(order)

    def to_build(self) -> Order | None:
        """It counts as a try, unless `spare` is called."""
        with self._lock:
            if not self._order or self._order.state != BUILDING:
                return None
            self._order = replace(self._order, tries=self._order.tries + 1)
            self._save()
            return self._order

    def spare(self) -> None:
        """The node is stopping in good order, which is no fault of the bundle's."""
        with self._lock:
            if self._order and self._order.tries and self._order.state not in ORDER_ENDINGS:
                self._order = replace(self._order, tries=0)
                self._save()

    def mark(self, order: Order, state: str, reason: str | None = None) -> bool:
        """False, with nothing changed, if a later order has come."""
        with self._lock:
            if not self._order or not self.is_current(order):
                return False
            self._order = replace(self._order, state=state, reason=reason)
            self._running = order.sha256 if state == RUNNING else self._running
            if reason:
                log.warning("the bundle from the dashboard is not used: %s", reason)
            self._save()
            return True

    def give_up(self, reason: str) -> None:
        """Back to the model in the settings."""
        with self._lock:
            had_one, self._running = self._running, None
            if self._order and (had_one or self._order.state != FAILED):
                self.mark(self._order, FAILED, reason)

    def _resume(self, order: Order) -> None:
        """After a power cut the file's end may be wrong, so the checksum decides."""
        path = self.path_of(order.sha256)
        try:
            self._received = path.stat().st_size if path.exists() else 0
            if self._received < order.size:
                return
            with path.open("rb") as file:
                os.fsync(file.fileno())
                is_whole = hashlib.sha256(file.read()).hexdigest() == order.sha256
        except OSError as error:
            self.mark(order, FAILED, f"it cannot be read on the node ({error.strerror})")
        else:
            self.mark(order, *((BUILDING,) if is_whole else (FAILED, "it does not match its checksum; send it again")))

    def _save(self) -> None:
        """A full disk must not stop the patrol. The node then forgets the bundle at its next start."""
        assert self._order
        note = {"own_model": self._own_model, "running": self._running, "order": asdict(self._order)}
        kept = (self._running, self._order.state != FAILED and self._order.sha256)
        try:
            with replacing(self._note) as file:
                file.write(versioned(note, FORMAT_VERSION))
        except OSError as error:
            log.error("cannot write %s (%s)", self._note, error.strerror)
        with suppress(OSError):
            for path in self._folder.glob("*.bundle"):
                if path.stem not in kept:
                    path.unlink()
