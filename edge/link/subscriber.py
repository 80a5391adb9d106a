"""Listening to a node, or to a robot."""

import json
import logging
import math
import threading
import time
from collections.abc import Generator, Sequence

import zmq
from zmq.utils.monitor import recv_monitor_message

from edge.link.endpoints import Endpoint
from edge.link.keys import Keys
from edge.link.sockets import connect, new_socket
from edge.messages import COVERAGE, DIAGNOSIS, FINDING, STATUS, Message

POLL_MS = 100
RECONNECT_WITHIN_S = 2.0
MAX_PART_BYTES = 32 << 20
ROBOT_QUEUE = 16
# `diagnosis` comes last, because a node that waits for it starts at once.
TOPICS_IN_WORDS = (STATUS, FINDING, COVERAGE, DIAGNOSIS)

log = logging.getLogger(__name__)


class Subscription:
    """A SUB socket that is made anew if ZeroMQ does not reconnect, as after an oversized message."""

    def __init__(self, endpoint: str, keys: Keys | None, server: str, topics: Sequence[str] = ("",)) -> None:
        self._endpoint, self._server, self._topics = Endpoint.to_connect(endpoint), server, topics
        self._ticket = keys.ticket_for(server, self._endpoint) if keys else None
        self.endpoint = self._endpoint.address
        self._has_opened = self._has_warned = False

    def messages(self, stop: threading.Event) -> Generator[list[bytes], None, None]:
        with zmq.Context() as context:
            while not stop.is_set():
                # A node's heartbeat is its status. Pings would drop the connection of a reader that lags.
                with new_socket(context, zmq.SUB, self._endpoint, pings=self._server == "robot") as socket:
                    yield from self._until_lost(socket, stop)

    def _until_lost(self, socket: zmq.Socket, stop: threading.Event) -> Generator[list[bytes], None, None]:
        socket.maxmsgsize = MAX_PART_BYTES
        if self._server == "robot":
            socket.rcvhwm = ROBOT_QUEUE
        for topic in self._topics:
            socket.subscribe(topic)
        with socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED) as events:
            connect(socket, self._endpoint, self._ticket)
            lost_at_s = math.inf
            while not stop.is_set():
                if socket.poll(POLL_MS):
                    yield socket.recv_multipart()
                    continue
                while events.poll(0):
                    is_lost = recv_monitor_message(events)["event"] == zmq.EVENT_DISCONNECTED
                    self._has_opened |= not is_lost
                    lost_at_s = min(lost_at_s, time.monotonic()) if is_lost else math.inf
                if time.monotonic() - lost_at_s > RECONNECT_WITHIN_S:
                    if not self._has_opened and not self._has_warned:
                        log.warning("%s will not let this machine in; see `edge pair --help`", self.endpoint)
                    self._has_warned = True
                    break
            socket.disable_monitor()


def listen(
    endpoint: str, stop: threading.Event, keys: Keys | None = None
) -> Generator[tuple[str, Message], None, None]:
    """Every message but previews, as topic and body, across restarts of the node. Gaps in `seq` are logged."""
    last_seen: dict[str, tuple[str, int]] = {}
    for parts in Subscription(endpoint, keys, "node", TOPICS_IN_WORDS).messages(stop):
        try:
            topic, message = parts[0].decode(), json.loads(parts[1])
            run, number = message["run"], int(message["seq"])
        except (ValueError, LookupError, TypeError):
            log.warning("passed over a message that is not a Teascout node's")
            continue
        last_run, last_number = last_seen.get(topic, ("", 0))
        if run == last_run and number > last_number + 1:
            log.warning("missed %d %s messages", number - last_number - 1, topic)
        last_seen[topic] = run, number
        yield topic, message
