"""The socket that the pages are served on."""

import ipaddress
import socket
import ssl
import threading
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from engine.errors import TeascoutError

LAST_REQUESTS_S = 1
MOST_CONNECTIONS = 500


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stop: threading.Event) -> None:
        super().__init__(config)
        self._stop = stop

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stop.is_set()


class Listener:
    """Binds at once, so that a mistake is told before anything has started."""

    def __init__(self, host: str, port: int, certificate: Path | None, key: Path | None) -> None:
        self._certificate, self._key = certificate, key
        _check_certificate(certificate, key)
        try:
            found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
            family, *_, place = min(found, key=lambda one: one[0])  # IPv4, where a name has both
            self._socket = socket.create_server(place[:2], family=family)
        except (OSError, UnicodeError) as error:
            why = str(getattr(error, "strerror", None) or error).partition(" (")[0]
            raise TeascoutError(f"cannot serve pages on {host}:{port} ({why}); give another --host or --port") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms
        bound, port = self._socket.getsockname()[:2]
        ip = ipaddress.ip_address(bound)
        self.is_local = ip.is_loopback
        name = socket.gethostname() if ip.is_unspecified else f"[{ip}]" if ip.version == 6 else ip
        self.address = f"{'https' if certificate else 'http'}://{name}:{port}/"

    def serve(self, app: ASGIApp, stop: threading.Event) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,  # or a client could name any address, and so escape the limit on attempts
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=LAST_REQUESTS_S,
            ssl_certfile=self._certificate,
            ssl_keyfile=self._key,
        )
        _Server(config, stop).run([self._socket])

    def close(self) -> None:
        self._socket.close()


def _check_certificate(certificate: Path | None, key: Path | None) -> None:
    if key and not certificate:
        raise TeascoutError("--tls-key needs --tls-cert too")
    try:
        if certificate:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise TeascoutError(
            f"cannot use {certificate} for TLS ({error.strerror}); give a PEM certificate, and its unlocked --tls-key"
        ) from None
