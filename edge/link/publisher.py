"""The node's publishing socket."""

import logging
import socket
import threading
import time
from contextlib import suppress

import zmq

from edge.link.endpoints import LinkError, local_endpoint
from edge.messages import DIAGNOSIS, Message, to_json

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

    def __init__(self, endpoint: str, stop: threading.Event, lossless: bool, patience_s: float = PATIENCE_S) -> None:
        endpoint = local_endpoint(endpoint)
        self._stop, self._lossless, self._patience_s = stop, lossless, patience_s
        self._subscriptions = self._sent = 0
        self.gave_up = self._has_waited = False
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.XPUB)
        self._socket.xpub_verboser = True  # or a second subscriber to the same topic goes unseen
        self._socket.xpub_nodrop = lossless
        self._socket.sndtimeo = POLL_MS
        self._socket.sndhwm = QUEUED_MESSAGES
        self._socket.sndbuf = KERNEL_BUFFER_BYTES
        self._socket.maxmsgsize = MAX_SUBSCRIPTION_BYTES
        self._socket.ipv6 = "[" in endpoint
        try:
            _refuse_a_served_path(endpoint)
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            self._context.destroy(linger=0)
            raise LinkError(
                f"cannot publish on {endpoint}: {error.strerror}; stop what uses it, or give another --bind"
            ) from error
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def subscribers(self, wait_ms: int = 0) -> int:
        """The subscriptions that match `diagnosis`. Call it now and then, or they pile up unread."""
        while self._socket.poll(wait_ms):
            event = self._socket.recv()
            if event[:1] in (b"\0", b"\1") and DIAGNOSIS.encode().startswith(event[1:]):
                self._subscriptions += 1 if event[0] else -1
            wait_ms = 0
        return self._subscriptions

    def publish(self, topic: str, message: Message) -> None:
        parts = [topic.encode(), to_json(message).encode()]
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
        self._context.destroy(linger=round(self._patience_s * 1000) if patient else STOP_LINGER_MS)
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


def _refuse_a_served_path(endpoint: str) -> None:
    """ZeroMQ would replace the socket file of a node that is running, and take its new subscribers."""
    if endpoint.startswith("ipc://"):
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.settimeout(1)
            probe.connect(endpoint.removeprefix("ipc://"))
            raise zmq.ZMQError(zmq.EADDRINUSE)
