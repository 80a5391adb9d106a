"""The node's publishing socket."""

import logging
import threading
import time
from collections import Counter

import zmq

from edge.link.endpoints import Endpoint
from edge.link.keys import Keys
from edge.link.sockets import Door, new_socket
from edge.messages import ALERT, DIAGNOSIS, PREVIEW, Message, to_json

# ZeroMQ shows a reader's progress only after each 500 messages, so this allows for two a second.
PATIENCE_S = 300.0
POLL_MS, STOP_LINGER_MS = 100, 300
QUEUED_MESSAGES = 256  # for each subscriber
SUBSCRIBER_QUEUE = 1000  # ZeroMQ's default at the other end
KERNEL_BUFFER_BYTES = 1 << 16  # small, so that what has left our queue has as good as arrived
MAX_SUBSCRIPTION_BYTES = 1 << 10

log = logging.getLogger(__name__)


class Publisher:
    """A PUB socket that can see its subscribers.

    It drops what a slow subscriber has no room for. If `lossless`, it waits for that subscriber instead, for up to
    `patience_s` at a time; after that it drops too, and `gave_up` says so.
    """

    def __init__(
        self,
        endpoint: str,
        stop: threading.Event,
        lossless: bool,
        patience_s: float = PATIENCE_S,
        keys: Keys | None = None,
    ) -> None:
        place = Endpoint.parse(endpoint)
        self._stop, self._lossless, self._patience_s = stop, lossless, patience_s
        self._subscriptions: Counter[str] = Counter()
        self._joined: Counter[str] = Counter()
        self._sent = 0
        self.gave_up = self._has_waited = False
        self._context = zmq.Context()
        # A subscriber that lags answers no ping, and would be dropped with all that was queued for it.
        self._socket = new_socket(self._context, zmq.XPUB, place, pings=not lossless)
        self._socket.xpub_verboser = True  # or a second subscriber to the same topic goes unseen
        self._socket.xpub_nodrop = lossless
        self._socket.sndtimeo = POLL_MS
        self._socket.sndhwm = QUEUED_MESSAGES
        self._socket.sndbuf = KERNEL_BUFFER_BYTES
        self._socket.maxmsgsize = MAX_SUBSCRIPTION_BYTES
        try:
            self._door = Door(self._socket, place, keys, "subscriber")
        except BaseException:
            self._context.destroy(linger=0)
            raise
        self.endpoint = self._door.address

    def subscribers(self, wait_ms: int = 0, topic: str = DIAGNOSIS) -> int:
        """The subscriptions that match the topic. Call it now and then, or they pile up unread."""
        while self._socket.poll(wait_ms):
            event = self._socket.recv()
            for counted in (DIAGNOSIS, PREVIEW, ALERT):
                if event[:1] in (b"\0", b"\1") and counted.encode().startswith(event[1:]):
                    self._subscriptions[counted] += 1 if event[0] else -1
                    self._joined[counted] += event[0]
            wait_ms = 0
        return self._subscriptions[topic]

    def joined(self, topic: str) -> int:
        """As `subscribers`, with those that have left again."""
        self.subscribers()
        self._door.shut_out_revoked()
        return self._joined[topic]

    def publish(self, topic: str, message: Message, picture: bytes | None = None) -> None:
        self._door.shut_out_revoked()
        parts = [topic.encode(), to_json(message).encode(), *([picture] if picture else [])]
        self._sent += 1
        deadline = time.monotonic() + self._patience_s
        while True:
            try:
                self._socket.send_multipart(parts)
                return
            except zmq.Again:
                if time.monotonic() > deadline:
                    self._give_up()
                elif not self._has_waited:
                    log.info("waiting for a slow subscriber, for up to %g s at a time", self._patience_s)
                    self._has_waited = True
                if self.gave_up or self._stop.is_set():
                    self._socket.xpub_nodrop = False

    def close(self) -> None:
        """Flush what is queued."""
        patient = self._lossless and not self.gave_up and not self._stop.is_set()
        if patient and self.endpoint.startswith("ipc://") and self._sent > SUBSCRIBER_QUEUE:
            self._wait_until_alone()
        started = time.monotonic()
        self._socket.close(linger=round(self._patience_s * 1000) if patient else STOP_LINGER_MS)
        self._door.close()
        self._context.term()
        if patient and time.monotonic() - started >= self._patience_s:
            self._give_up()

    def _wait_until_alone(self) -> None:
        """A subscriber whose own queue is full loses what is still in a Unix socket when the other end closes."""
        deadline = time.monotonic() + self._patience_s
        while self.subscribers(POLL_MS) and time.monotonic() < deadline and not self._stop.is_set():
            pass

    def _give_up(self) -> None:
        log.error("a subscriber made no room in %g s, so it misses results; make it read faster", self._patience_s)
        self.gave_up = True
