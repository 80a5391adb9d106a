"""CURVE keys: whom this machine lets in, and the tickets by which it gets in elsewhere."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import zmq
from zmq.utils import z85

from edge.link.endpoints import Endpoint, LinkError
from edge.state import locked, read_versioned, versioned
from engine.runtime.atomic import replacing

FORMAT_VERSION = 1
SECRET_MODE = 0o600
KEY_CHARACTERS = 40
MAX_NAME_CHARACTERS = 100
# What each role connects to.
SERVED_BY = {"node": "dashboard", "subscriber": "node"}


@dataclass(frozen=True)
class Ticket:
    """All that a client needs to reach one server, in Z85. Its file is a secret."""

    name: str
    server: str  # dashboard, node or robot
    address: str
    server_key: str
    public_key: str
    secret_key: str = field(repr=False)

    @classmethod
    def load(cls, path: Path) -> "Ticket":
        try:
            stored = read_versioned(path, FORMAT_VERSION)
            ticket = cls(**{name: str(stored[name]) for name in cls.__dataclass_fields__})
            for key in (ticket.server_key, ticket.public_key, ticket.secret_key):
                if len(key) != KEY_CHARACTERS or not z85.decode(key):
                    raise ValueError
        except FileNotFoundError:
            raise LinkError(f"{path}: no such file; give the one that `edge pair` wrote on the other machine") from None
        except (LookupError, ValueError):
            raise LinkError(f"{path}: not a pairing file for a node or subscriber; make one with `edge pair`") from None
        Endpoint.to_connect(ticket.address)
        return ticket


class Keys:
    """One file in the state folder. It is read again whenever it changes, so pairing needs no restart."""

    def __init__(self, state: Path) -> None:
        self.path = state / "keys.json"
        self._stamp: object = ()
        self._stored: dict[str, Any] = {}

    def allowed(self, role: str) -> dict[str, str]:
        """Names by public key."""
        return {key: peer["name"] for key, peer in self._current()["allowed"].items() if peer["role"] == role}

    def tickets(self) -> list[Ticket]:
        return [Ticket(**ticket) for ticket in self._current()["tickets"]]

    def ticket_for(self, server: str, endpoint: Endpoint) -> Ticket | None:
        """None where no key is needed. The only ticket of its kind also serves when its server's address changes."""
        tickets = [ticket for ticket in self.tickets() if ticket.server == server]
        if exact := [ticket for ticket in tickets if ticket.address == endpoint.address]:
            return exact[0]
        if endpoint.is_local:
            return None
        if len(tickets) != 1:
            raise LinkError(f"{endpoint.address} is not on loopback, so it needs a key; see `edge pair --help`")
        return tickets[0]

    def own_secret(self) -> str:
        if not self._current()["secret_key"]:
            with self._changing():
                pass
        return self._current()["secret_key"]

    def admit(self, role: str, name: str, address: str, out: Path) -> None:
        """Make a client's key, allow it, and write its ticket to `out`."""
        _check_name(name)
        public, secret = (key.decode() for key in zmq.curve_keypair())
        with self._changing() as stored:
            if any(peer == {"name": name, "role": role} for peer in stored["allowed"].values()):
                raise LinkError(f"a {role} named {name} is paired already; revoke it first, or choose another name")
            ours = zmq.curve_public(stored["secret_key"].encode()).decode()
            ticket = Ticket(name, SERVED_BY[role], Endpoint.to_connect(address).address, ours, public, secret)
            _write(out, asdict(ticket))
            stored["allowed"][public] = {"name": name, "role": role}

    def admit_robot(self, address: str, out: Path) -> None:
        """The robot is the server, but has nothing of ours to make keys with. So it is sent its own."""
        (robot_public, robot_secret), (public, secret) = ([key.decode() for key in zmq.curve_keypair()] for _ in "ab")
        ticket = Ticket("robot", "robot", Endpoint.to_connect(address).address, robot_public, public, secret)
        _write(out, {"public_key": robot_public, "secret_key": robot_secret, "node_key": public})
        self.accept(ticket)

    def accept(self, ticket: Ticket) -> None:
        """A node has one dashboard and one robot; a subscriber may watch many nodes."""
        with self._changing() as stored:
            stored["tickets"] = [
                old
                for old in stored["tickets"]
                if old["server"] != ticket.server or (ticket.server == "node" and old["address"] != ticket.address)
            ] + [asdict(ticket)]

    def revoke(self, name: str) -> None:
        """A peer by its name, or a ticket by its name or address."""
        with self._changing() as stored:
            allowed = {key: peer for key, peer in stored["allowed"].items() if peer["name"] != name}
            tickets = [ticket for ticket in stored["tickets"] if name not in (ticket["name"], ticket["address"])]
            if (allowed, tickets) == (stored["allowed"], stored["tickets"]):
                raise LinkError(f"nothing named {name} is paired in {self.path.parent}; `edge pair list` shows what is")
            # A name that is both a peer and our own ticket means the peer.
            stored |= {"allowed": allowed} if allowed != stored["allowed"] else {"tickets": tickets}

    def _current(self) -> dict[str, Any]:
        try:
            status = self.path.stat()
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
        except (FileNotFoundError, NotADirectoryError):
            stamp = None
        if stamp != self._stamp:
            self._stored, self._stamp = self._load() if stamp else _no_keys(), stamp
        return self._stored

    def _load(self) -> dict[str, Any]:
        try:
            stored = read_versioned(self.path, FORMAT_VERSION)
            return {name: stored[name] for name in _no_keys()}
        except (LookupError, ValueError):
            raise LinkError(f"{self.path} is damaged; restore it, or delete it and pair again") from None

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        with locked(self.path.parent, "pairing"):
            stored = self._load() if self.path.exists() else _no_keys()
            stored["secret_key"] = stored["secret_key"] or zmq.curve_keypair()[1].decode()
            yield stored
            _write(self.path, stored)
            if os.geteuid() == 0:  # `sudo edge pair` must not lock a service out of its own keys
                owner = self.path.parent.stat()
                for path in (self.path, self.path.with_name("pairing.lock")):
                    os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def _no_keys() -> dict[str, Any]:
    return {"secret_key": None, "allowed": {}, "tickets": []}


def _check_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_CHARACTERS or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise LinkError(f"a name has 1 to {MAX_NAME_CHARACTERS} characters, and no control characters")


def _write(path: Path, content: dict[str, Any]) -> None:
    with replacing(path, SECRET_MODE) as file:
        file.write(versioned(content, FORMAT_VERSION))
