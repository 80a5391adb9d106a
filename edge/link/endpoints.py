"""ZeroMQ addresses."""

import ipaddress
import re
from dataclasses import dataclass

from engine.errors import TeascoutError

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"
DEFAULT_DASHBOARD = "tcp://127.0.0.1:5556"
MAX_PORT = 65535
TCP = re.compile(r"tcp://(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>\*|[A-Za-z0-9_.-]+)):(?P<port>[0-9]{1,5}|\*)")


class LinkError(TeascoutError):
    """A socket that cannot be opened or served."""


@dataclass(frozen=True)
class Endpoint:
    address: str  # the form that ZeroMQ takes
    is_local: bool  # no other machine can reach it, so it needs no keys

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        if text.startswith("ipc://"):
            return cls(text, True)
        parts = TCP.fullmatch(text)
        if not parts or (parts["port"] != "*" and int(parts["port"]) > MAX_PORT):
            raise LinkError(f"{text.rpartition('@')[2]!r} is not a ZeroMQ endpoint; write it like {DEFAULT_ENDPOINT}")
        host = parts["ipv6"] or parts["host"].lower()
        host = "127.0.0.1" if host == "localhost" else host
        try:
            is_local = ipaddress.ip_address(host).is_loopback
        except ValueError:
            is_local = False
        return cls(f"tcp://{f'[{host}]' if parts['ipv6'] else host}:{parts['port']}", is_local)

    @classmethod
    def to_connect(cls, text: str) -> "Endpoint":
        endpoint = cls.parse(text)
        if endpoint.address.startswith("tcp://") and "*" in endpoint.address:
            raise LinkError(f"cannot connect to {text}; name the other machine and its port, not *")
        return endpoint
