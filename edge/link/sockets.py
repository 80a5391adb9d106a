"""Sockets as every part of the link wants them: with heartbeats, and with CURVE off loopback."""

import logging
import socket as system_socket
import time
from contextlib import suppress
from typing import Any

import zmq

from edge.link.endpoints import Endpoint, LinkError
from edge.link.keys import Keys, Ticket
from engine.errors import TeascoutError

HEARTBEAT_MS, HEARTBEAT_TIMEOUT_MS = 2000, 8000
KEEPALIVE_S, KEEPALIVE_PROBES = 5, 3
REBIND_S = 2.0
MAX_REFUSALS_LOGGED = 100

log = logging.getLogger(__name__)


def new_socket(context: zmq.Context, kind: int, endpoint: Endpoint, pings: bool = True) -> zmq.Socket:
    """TCP's own probes are always on. Unlike ZeroMQ's `pings`, they never take a slow reader for a dead one."""
    socket = context.socket(kind)
    socket.linger = 0
    socket.ipv6 = "[" in endpoint.address
    socket.tcp_keepalive, socket.tcp_keepalive_cnt = 1, KEEPALIVE_PROBES
    socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = KEEPALIVE_S
    if pings:
        socket.heartbeat_ivl, socket.heartbeat_timeout = HEARTBEAT_MS, HEARTBEAT_TIMEOUT_MS
    return socket


def connect(socket: zmq.Socket, endpoint: Endpoint, ticket: Ticket | None) -> None:
    if ticket:
        socket.curve_serverkey = ticket.server_key.encode()
        socket.curve_publickey, socket.curve_secretkey = ticket.public_key.encode(), ticket.secret_key.encode()
    try:
        socket.connect(endpoint.address)
    except zmq.ZMQError as error:
        raise LinkError(f"cannot connect to {endpoint.address}: {error.strerror}") from error


class Door:
    """Binds a socket. Off loopback it lets in only the keys that are paired in `role`."""

    def __init__(self, socket: zmq.Socket, endpoint: Endpoint, keys: Keys | None, role: str) -> None:
        self._socket, self._role = socket, role
        self._keys = None if endpoint.is_local else keys
        self._guard: Any = None
        self._refused: set[str] = set()
        self._known: set[str] = set()
        try:
            if not endpoint.is_local:
                self._guard_with(keys)
            _refuse_a_served_path(endpoint.address)
            socket.bind(endpoint.address)
        except zmq.ZMQError as error:
            self.close()
            raise LinkError(
                f"cannot listen on {endpoint.address}: {error.strerror}; stop what uses it, or give another --bind"
            ) from error
        self.address = socket.getsockopt_string(zmq.LAST_ENDPOINT)

    @property
    def is_guarded(self) -> bool:
        return self._keys is not None

    def allowed(self) -> dict[str, str]:
        """Names by key. Nobody, if the list cannot be read."""
        try:
            return self._keys.allowed(self._role) if self._keys else {}
        except (TeascoutError, OSError) as error:
            self._complain(str(error), "%s", error)
            return {}

    def callback(self, _domain: str, key: bytes) -> bool:
        """pyzmq's authenticator calls this from its own thread."""
        if key.decode() in self.allowed():
            self._known.add(key.decode())
            return True
        self._complain(key.decode(), "refused a %s whose key is not paired, or was revoked", self._role)
        return False

    def shut_out_revoked(self) -> None:
        """ZeroMQ checks a key only as it connects, so a revocation drops everyone, and the others connect again."""
        if not self._known or not (revoked := self._known.copy() - self.allowed().keys()):
            return
        self._known -= revoked
        self._socket.unbind(self.address)
        deadline = time.monotonic() + REBIND_S
        while True:
            self._socket.poll(20)  # lets the old connections end
            try:
                self._socket.bind(self.address)
                return
            except zmq.ZMQError as error:
                if time.monotonic() > deadline:
                    raise LinkError(f"cannot listen on {self.address} again: {error.strerror}") from error

    def close(self) -> None:
        if self._guard:
            self._guard.stop()

    def _guard_with(self, keys: Keys | None) -> None:
        from zmq.auth.thread import ThreadAuthenticator  # brings asyncio, for which a node on loopback has no use

        if keys is None:
            raise LinkError("this socket serves loopback only")
        self._socket.curve_secretkey, self._socket.curve_server = keys.own_secret().encode(), True
        if not self.allowed():
            log.warning("no %s is paired yet, so none can connect; see `edge pair --help`", self._role)
        self._guard = ThreadAuthenticator(self._socket.context)
        self._guard.start()
        self._guard.configure_curve_callback("*", self)

    def _complain(self, about: str, message: str, *arguments: object) -> None:
        if about not in self._refused and len(self._refused) < MAX_REFUSALS_LOGGED:
            self._refused.add(about)
            log.warning(message, *arguments)


def _refuse_a_served_path(address: str) -> None:
    """ZeroMQ would replace the socket file of a program that is running, and take its new peers."""
    if address.startswith("ipc://"):
        with system_socket.socket(system_socket.AF_UNIX) as probe, suppress(OSError):
            probe.settimeout(1)
            probe.connect(address.removeprefix("ipc://"))
            raise zmq.ZMQError(zmq.EADDRINUSE)
