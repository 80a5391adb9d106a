"""The dashboard's end of the link to its nodes."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone

import sqlalchemy as sa
import zmq
from pydantic import ValidationError

from edge.clock import time_text
from edge.dashboard import rollout
from edge.dashboard.records import JPEG_START, Fetch, NodeStatus, PreviewNote, Refusal, Sender, first_fault, read_record
from edge.dashboard.store import Batch, CameraId, Store
from edge.delivery import protocol
from edge.link.endpoints import Endpoint
from edge.link.keys import Keys
from edge.link.sockets import Door, new_socket
from edge.messages import Message, to_json
from edge.vitals import notify_systemd

POLL_MS, GATHER_MS = 100, 10
COMMIT_EVERY_S = 0.1
GATHERED_RECORDS, GATHERED_BYTES = 400, 3 << 20
TICK_S = 1.0
WATCH_S = 5.0
QUEUED_MESSAGES = 32  # from each node, which has one batch on its way at a time
COMPLAIN_EVERY_S = 60.0

log = logging.getLogger(__name__)


class MalformedError(Exception):
    """A message that cannot even be answered record by record."""


@dataclass(frozen=True)
class Preview:
    note: PreviewNote
    jpeg: bytes


@dataclass(frozen=True)
class Unanswered:
    route: bytes
    number: int
    batch: Batch
    answers: list[Message]  # one for each record, if the commit succeeds


class Receiver:
    """`serve` runs on one thread. `preview` is for others, such as the pages'."""

    def __init__(self, endpoint: str, store: Store, keys: Keys) -> None:
        place, self._store, self._context = Endpoint.parse(endpoint), store, zmq.Context()
        self._socket = new_socket(self._context, zmq.ROUTER, place)
        self._socket.maxmsgsize, self._socket.rcvhwm = protocol.MAX_PART_BYTES, QUEUED_MESSAGES
        try:
            self._door = Door(self._socket, place, keys, "node")
        except BaseException:
            self._context.destroy(linger=0)
            raise
        self.endpoint = self._door.address
        self._statuses: dict[CameraId, NodeStatus] = {}
        self._gathered: list[Unanswered] = []
        self._gathered_bytes, self._commit_at_s = 0, 0.0
        self._routes: dict[CameraId, bytes] = {}
        self._to_wake: deque[CameraId] = deque()
        self._watched_until_s: dict[CameraId, float] = {}
        self._previews: dict[CameraId, Preview] = {}
        self._complained_at_s: dict[str, float] = {}

    def preview(self, node: str, camera: str) -> Preview | None:
        """The newest. A node sends them only for a few seconds after each call."""
        if (node, camera) not in self._routes:
            return None
        if time.monotonic() >= self._watched_until_s.get((node, camera), 0):
            self._previews.pop((node, camera), None)
            self._to_wake.append((node, camera))
        self._watched_until_s[node, camera] = time.monotonic() + WATCH_S
        return self._previews.get((node, camera))

    def serve(self, stop: threading.Event) -> None:
        notify_systemd("READY=1")
        tick_at_s = 0.0
        while not stop.is_set():
            if self._socket.poll(GATHER_MS if self._gathered else POLL_MS):
                self._take(self._socket.recv_multipart(copy=False))
            if self._gathered and self._is_time_to_commit():
                self._commit()
            while self._to_wake:
                self._send(self._routes[self._to_wake.popleft()], protocol.WATCH, {"seconds": WATCH_S})
            if time.monotonic() >= tick_at_s:
                self._tick()
                tick_at_s = time.monotonic() + TICK_S
        self._tick()
        notify_systemd("STOPPING=1")

    def close(self) -> None:
        self._socket.close()
        self._door.close()
        self._context.term()

    def _is_time_to_commit(self) -> bool:
        """A lone record is stored at once, and so is a backlog's batch. What waits in the socket is taken along."""
        records = sum(len(one.answers) for one in self._gathered)
        if records >= GATHERED_RECORDS or self._gathered_bytes >= GATHERED_BYTES:
            return True
        late_s = time.monotonic() - self._commit_at_s
        return late_s >= 0 and not (late_s < COMMIT_EVERY_S and self._socket.poll(0))

    def _tick(self) -> None:
        self._door.shut_out_revoked()
        statuses, self._statuses = self._statuses, {}
        if statuses:
            with suppress(sa.exc.OperationalError):  # a full disk is reported when records come
                self._store.note_statuses({camera: one.model_dump_json() for camera, one in statuses.items()})
                updates = {camera: status.update for camera, status in statuses.items()}
                for camera, offer in rollout.follow_orders(self._store, updates).items():
                    self._send(self._routes[camera], protocol.OFFER, offer)
        notify_systemd("WATCHDOG=1")

    def _take(self, frames: list[zmq.Frame]) -> None:
        route, kind, *parts = (frame.bytes for frame in frames)
        try:
            paired_name = None
            if self._door.is_guarded and not (paired_name := self._door.allowed().get(str(frames[1].get("User-Id")))):
                raise MalformedError("its key was revoked")
            if not parts or len(parts[0]) > protocol.MAX_BODY_BYTES:
                raise MalformedError("a message needs a kind, and JSON within the limit of size")
            if kind in (protocol.HELLO, protocol.RECORDS):
                self._answer(route, kind, Sender.model_validate_json(parts[0]), paired_name, parts[1:])
            elif kind == protocol.STATUS:
                status = NodeStatus.model_validate_json(parts[0])
                self._note_status(route, (paired_name or status.node, status.camera), status)
            elif kind == protocol.PREVIEW:
                note = PreviewNote.model_validate_json(parts[0])
                self._note_preview((paired_name or note.node, note.camera), Preview(note, parts[-1]))
            elif kind == protocol.FETCH:
                fetch = Fetch.model_validate_json(parts[0])
                chunk = rollout.chunk_for(self._store, paired_name or fetch.node, fetch)
                self._send(route, protocol.CHUNK, {"order": fetch.order, "offset": fetch.offset}, chunk)
        except (MalformedError, ValidationError) as error:
            reason = first_fault(error) if isinstance(error, ValidationError) else str(error)
            self._complain("refused a message: %s", reason)
            if kind not in (protocol.STATUS, protocol.PREVIEW):  # a newer status must not end the delivery
                self._send(route, protocol.REFUSED, {"reason": reason})

    def _answer(self, route: bytes, kind: bytes, sender: Sender, paired_name: str | None, parts: list[bytes]) -> None:
        node = paired_name or sender.node
        if sender.v > protocol.VERSION:
            raise MalformedError("the node's link is of a newer version; upgrade the dashboard")
        if kind == protocol.HELLO:
            log.info("%s connected", node)
            now, receipt = time_text(datetime.now(timezone.utc)), self._store.receipt(node, sender.outbox)
            self._send(route, protocol.WELCOME, {"dashboard": self._store.id, "receipt": receipt, "time": now})
            return
        if len(parts) % 3 or len(parts) > 3 * protocol.MAX_BATCH_RECORDS:
            raise MalformedError(f"a batch has up to {protocol.MAX_BATCH_RECORDS} records, of three parts each")
        arrivals, answers = [], []
        for topic, body, picture in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            record = read_record(topic, body, picture)
            if isinstance(record, Refusal):
                self._complain("did not store a record from %s: %s", node, record.reason)
                answers.append(record._asdict())
            else:
                record.node = paired_name or record.node
                arrivals.append((record, picture))
                answers.append({"answer": protocol.STORED})
        if not self._gathered:
            self._commit_at_s = max(self._commit_at_s, time.monotonic())
        self._gathered.append(Unanswered(route, sender.batch, Batch(node, sender.outbox, arrivals), answers))
        self._gathered_bytes += sum(map(len, parts))

    def _commit(self) -> None:
        """A commit costs much the same for one record as for fifty, so the nodes' batches share one."""
        gathered, self._gathered, self._gathered_bytes = self._gathered, [], 0
        self._commit_at_s = time.monotonic() + COMMIT_EVERY_S
        try:
            receipts = self._store.add([one.batch for one in gathered])
            replies = [{"receipt": n, "answers": one.answers} for one, n in zip(gathered, receipts, strict=True)]
        except sa.exc.OperationalError as error:
            self._complain("cannot store records (%s), so nodes keep them; check the disk", error.orig)
            later = Refusal(protocol.RETRY, str(error.orig))._asdict()
            replies = [{"receipt": None, "answers": [later] * len(one.answers)} for one in gathered]
        for one, reply in zip(gathered, replies, strict=True):
            self._send(one.route, protocol.ANSWERS, {"batch": one.number, **reply})

    def _is_watched(self, camera: CameraId) -> bool:
        return time.monotonic() < self._watched_until_s.get(camera, 0)

    def _note_status(self, route: bytes, camera: CameraId, status: NodeStatus) -> None:
        self._statuses[camera], self._routes[camera] = status, route
        if self._is_watched(camera):
            self._send(route, protocol.WATCH, {"seconds": WATCH_S})
        else:
            self._previews.pop(camera, None)

    def _note_preview(self, camera: CameraId, preview: Preview) -> None:
        is_jpeg = preview.jpeg.startswith(JPEG_START) and not protocol.size_fault(b"", preview.jpeg)
        if is_jpeg and self._is_watched(camera):
            self._previews[camera] = preview

    def _send(self, route: bytes, kind: bytes, message: Message, *parts: bytes) -> None:
        self._socket.send_multipart([route, kind, to_json({"v": protocol.VERSION, **message}).encode(), *parts])

    def _complain(self, message: str, *arguments: object) -> None:
        if time.monotonic() - self._complained_at_s.get(message, -COMPLAIN_EVERY_S) >= COMPLAIN_EVERY_S:
            self._complained_at_s[message] = time.monotonic()
            log.warning(message, *arguments)
