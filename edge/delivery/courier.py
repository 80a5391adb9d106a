"""The node's end of the link to the dashboard."""

import json
import logging
import random
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import zmq
from zmq.utils.monitor import recv_monitor_message

from edge.clock import Clock
from edge.delivery import protocol
from edge.delivery.inbox import Inbox
from edge.delivery.outbox import Outbox, Parcel
from edge.link.endpoints import Endpoint
from edge.link.keys import Keys
from edge.link.sockets import connect, new_socket
from edge.messages import Message, to_json
from engine.errors import TeascoutError

POLL_MS, LAST_WORDS_MS = 20, 200
WELCOME_S, ANSWER_S = 6.0, 60.0
FIRST_RETRY_S, LONGEST_RETRY_S, BUSY_S, RETRY_NEWER_S = 0.1, 3.0, 1.0, 600.0
# A batch grows while it is answered quickly, so that bad Wi-Fi never has much to send again.
LEAST_BATCH_BYTES, MOST_BATCH_BYTES, QUICK_S = 32 << 10, 4 << 20, 1.0
MAX_WATCH_S = 60.0
QUEUED_MESSAGES = 8
ENDINGS: dict[int, str] = {
    zmq.EVENT_CLOSED: "nothing answers there; start `edge dashboard`, or check the address",
    zmq.EVENT_DISCONNECTED: "it closed the connection; if it never opens, pair again with `edge pair`",
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "it refuses this node's key; pair again with `edge pair`",
}

log = logging.getLogger(__name__)


class BrokenLinkError(Exception):
    """Ends a connection, and says why."""


class Courier:
    """A thread with one batch on its way at a time. Each connection gets a new socket, and begins with a greeting."""

    def __init__(
        self, endpoint: str, outbox: Outbox, keys: Keys, clock: Clock, node: str, inbox: Inbox | None = None
    ) -> None:
        self._endpoint, self._outbox, self._keys, self._clock = Endpoint.to_connect(endpoint), outbox, keys, clock
        keys.ticket_for("dashboard", self._endpoint)  # a missing key is a mistake to report now
        self.address = self._endpoint.address
        self._sender = {"v": protocol.VERSION, "node": node, "outbox": outbox.note("id")}
        self.state = "lost" if self.address in outbox.note("dashboards", {}) else "never reached"
        self.trouble: str | None = None
        self.busy_at_s = time.monotonic()
        self._watched_until_s = self._fetch_at_s = 0.0
        self._inbox = inbox
        self._passing: dict[bytes, deque[list[bytes]]] = {
            kind: deque(maxlen=1) for kind in (protocol.STATUS, protocol.PREVIEW)
        }
        self._batch_bytes, self._batches = LEAST_BATCH_BYTES, 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="courier", daemon=True)
        self._thread.start()

    @property
    def is_watched(self) -> bool:
        return time.monotonic() < self._watched_until_s

    def pass_on(self, kind: bytes, message: Message, *pictures: bytes) -> None:
        """A status or a preview. Only the newest waits for the link."""
        self._passing[kind].append([kind, to_json(message).encode(), *pictures])

    def close(self) -> None:
        self._done.set()
        self._thread.join(2 * LAST_WORDS_MS / 1000)

    def _serve(self) -> None:
        retry_s = FIRST_RETRY_S
        with zmq.Context() as context:
            while not self._done.is_set():
                self.busy_at_s = began = time.monotonic()
                try:
                    self._connect(context)
                except (BrokenLinkError, TeascoutError, OSError, sqlite3.Error, zmq.ZMQError) as error:
                    self._lose(str(error))
                except (ValueError, LookupError, TypeError) as error:
                    self._lose(f"what answers there is not a dashboard of this release ({error!r})")
                retry_s = FIRST_RETRY_S if time.monotonic() - began > WELCOME_S else min(2 * retry_s, LONGEST_RETRY_S)
                self._done.wait(retry_s * random.uniform(0.5, 1))  # apart, after a dashboard restarts

    def _lose(self, why: str) -> None:
        if self.state == "connected" or not self.trouble:
            how = "has never reached" if self.state == "never reached" else "has lost"
            log.warning("this node %s its dashboard at %s: %s. Records wait in the outbox", how, self.address, why)
        self.state, self.trouble = "lost" if self.state == "connected" else self.state, why

    def _connect(self, context: zmq.Context) -> None:
        with (
            new_socket(context, zmq.DEALER, self._endpoint) as socket,
            socket.get_monitor_socket(sum(ENDINGS)) as self._events,
        ):
            try:
                self._socket = socket
                socket.reconnect_ivl, socket.sndhwm, socket.maxmsgsize = -1, QUEUED_MESSAGES, protocol.MAX_PART_BYTES
                connect(socket, self._endpoint, self._keys.ticket_for("dashboard", self._endpoint))
                self._send([protocol.HELLO, to_json(self._sender).encode()])
                if welcome := self._await(protocol.WELCOME, WELCOME_S):
                    self._greet(welcome)
                    self._deliver()
                    self._send_passing()
                    socket.linger = LAST_WORDS_MS
            finally:
                socket.disable_monitor()

    def _greet(self, welcome: Message) -> None:
        self._clock.borrow(datetime.fromisoformat(welcome["time"].replace("Z", "+00:00")))
        self._outbox.meet(self.address, str(welcome["dashboard"]), int(welcome["receipt"]))
        log.info("delivering to the dashboard at %s", self.address)
        self.state, self.trouble = "connected", None

    def _deliver(self) -> None:
        retried_at_s, self._fetch_at_s = -RETRY_NEWER_S, 0.0
        while not self._done.is_set():
            if time.monotonic() - retried_at_s >= RETRY_NEWER_S:
                self._outbox.retry()
                retried_at_s = time.monotonic()
            self._send_passing()
            self._fetch()
            if not self._outbox.backlog or not self._deliver_backlog():
                self._listen()

    def _fetch(self) -> None:
        """One chunk of a bundle is on its way at a time, so records never wait behind more."""
        if self._inbox and time.monotonic() >= self._fetch_at_s and (wanted := self._inbox.wanted()):
            self._fetch_at_s = time.monotonic() + ANSWER_S
            self._send([protocol.FETCH, to_json(self._sender | wanted).encode()])

    def _deliver_backlog(self) -> bool:
        """False if nothing waits. The outbox is read and marked while the dashboard commits."""
        if not (waiting := self._next_batch(after=0)):
            return False
        self._send_batch(waiting)
        while waiting:
            sent_s, following = time.monotonic(), self._next_batch(after=max(waiting))
            batch_bytes, self._batch_bytes = self._batch_bytes, LEAST_BATCH_BYTES
            if not (reply := self._await(protocol.ANSWERS, ANSWER_S)):
                break
            if reply["batch"] != self._batches:
                raise BrokenLinkError("it answered out of turn")
            if reply["receipt"] is None:  # it could not commit
                self.trouble = f"it cannot store records now: {reply['answers'][0]['reason']}"
                self._done.wait(BUSY_S)
                self._listen()
                break
            batch_bytes = 2 * batch_bytes if time.monotonic() - sent_s < QUICK_S else batch_bytes // 2
            self._batch_bytes = min(max(batch_bytes, LEAST_BATCH_BYTES), MOST_BATCH_BYTES)
            self._send_passing()
            self._fetch()
            if following:
                self._send_batch(following)
            answers = [(answer["answer"], answer.get("reason")) for answer in reply["answers"]]
            self._settle(dict(zip(waiting, answers, strict=True)), int(reply["receipt"]))
            waiting = following
        return True

    def _next_batch(self, after: int) -> dict[int, Parcel]:
        waiting = self._outbox.waiting(protocol.MAX_BATCH_RECORDS, self._batch_bytes, after)
        faults = {number: protocol.size_fault(one.body, one.picture or b"") for number, one in waiting.items()}
        if too_large := {number: (protocol.REJECTED, fault) for number, fault in faults.items() if fault}:
            self._settle(too_large, None)
        return {number: parcel for number, parcel in waiting.items() if number not in too_large}

    def _send_batch(self, batch: Mapping[int, Parcel]) -> None:
        self._batches += 1
        parts = [part for one in batch.values() for part in (one.topic.encode(), one.body, one.picture or b"")]
        self._send([protocol.RECORDS, to_json(self._sender | {"batch": self._batches}).encode(), *parts])

    def _settle(self, answers: Mapping[int, tuple[str, str | None]], receipt: int | None) -> None:
        self._outbox.answer(answers, self.address, receipt)
        refusal = next((f"{given}: {why}" for given, why in answers.values() if given != protocol.STORED), None)
        if refusal and refusal != self.trouble:
            log.warning("the dashboard did not store a record, which stays in the outbox (%s)", refusal)
        self.trouble = refusal

    def _send(self, parts: list[bytes]) -> None:
        try:
            self._socket.send_multipart(parts, zmq.NOBLOCK)
        except zmq.Again:
            self._check_connection()
            raise BrokenLinkError("it takes no more messages") from None

    def _send_passing(self) -> None:
        for newest in self._passing.values():
            if newest:
                with suppress(zmq.Again):
                    self._socket.send_multipart(newest.pop(), zmq.NOBLOCK)

    def _await(self, kind: bytes, patience_s: float) -> Message | None:
        """None if the node stops first."""
        deadline = time.monotonic() + patience_s
        while not self._done.is_set():
            if (heard := self._listen()) and heard[0] == kind:
                return heard[1]
            if time.monotonic() > deadline:
                raise BrokenLinkError(f"it gave no answer in {patience_s:g} s")
        return None

    def _listen(self) -> tuple[bytes, Message] | None:
        """A kind that is not known here is a later release's, and is passed over."""
        self.busy_at_s = time.monotonic()
        if not self._socket.poll(POLL_MS):
            self._check_connection()
            return None
        kind, body, *parts = self._socket.recv_multipart()
        message = json.loads(body)
        if kind == protocol.REFUSED:
            raise BrokenLinkError(f"it refuses this node: {message['reason']}")
        if kind == protocol.WATCH:
            self._watched_until_s = time.monotonic() + min(float(message["seconds"]), MAX_WATCH_S)
        if kind == protocol.OFFER and self._inbox:
            self._inbox.offer(str(message["order"]), str(message["sha256"]), int(message["size"]))
        if kind == protocol.CHUNK and self._inbox:
            self._inbox.take(str(message["order"]), int(message["offset"]), parts[0])
            self._fetch_at_s = 0.0
        return kind, message

    def _check_connection(self) -> None:
        if self._events.poll(0):
            raise BrokenLinkError(ENDINGS[recv_monitor_message(self._events)["event"]])
