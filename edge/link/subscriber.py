"""Listening to a node."""

import json
import logging
import threading
from collections.abc import Generator

import zmq

from edge.link.endpoints import LinkError, local_endpoint
from edge.messages import Message

POLL_MS = 100

log = logging.getLogger(__name__)


def listen(endpoint: str, stop: threading.Event) -> Generator[tuple[str, Message], None, None]:
    """Every message as topic and body, across restarts of the node. Gaps in `seq` are logged."""
    endpoint = local_endpoint(endpoint)
    last_seen: dict[str, tuple[str, int]] = {}
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.linger = 0
        socket.ipv6 = "[" in endpoint
        socket.subscribe(b"")
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            raise LinkError(f"cannot connect to {endpoint}: {error.strerror}") from error
        while not stop.is_set():
            if not socket.poll(POLL_MS):
                continue
            parts = socket.recv_multipart()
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
