"""ZeroMQ addresses."""

import ipaddress
import re

from engine.errors import TeascoutError

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"
MAX_PORT = 65535


class LinkError(TeascoutError):
    """A socket that cannot be opened or served."""


def local_endpoint(text: str) -> str:
    """The form that ZeroMQ takes. Nothing is encrypted or authenticated, so the address must be this machine's own."""
    if text.startswith("ipc://"):
        return text
    parts = re.fullmatch(r"tcp://\[?(?P<host>.+?)\]?:(?P<port>[0-9]+|\*)", text)
    if not parts or (parts["port"] != "*" and int(parts["port"]) > MAX_PORT):
        raise LinkError(f"{text!r} is not a ZeroMQ endpoint; write it like {DEFAULT_ENDPOINT}")
    try:
        host = ipaddress.ip_address("127.0.0.1" if parts["host"] == "localhost" else parts["host"])
    except ValueError:
        host = None
    if host is None or not host.is_loopback:
        raise LinkError(
            f"{text} is not on loopback, and messages are not encrypted; use {DEFAULT_ENDPOINT}, "
            "and an SSH tunnel to reach it from another machine"
        )
    return f"tcp://{f'[{host}]' if host.version == 6 else host}:{parts['port']}"
