"""What every request has to pass, and the headers that every answer gets."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edge.dashboard.login import Login
from edge.dashboard.web.board import too_large

MAX_JSON_BYTES = 1 << 20
COOKIE = "teascout_session"
OPEN_PATHS, OPEN_FOLDER = ("/login", "/api/login"), "/static/"
FILE_PATHS = ("/api/photos", "/api/outlines", "/api/bundles")  # each has its own limit
HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "private, no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, login: Login | None) -> None:
        self._app, self._login = app, login

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, setting in HEADERS.items():
                    headers.setdefault(name, setting)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        # Without a login, a site whose name is made to point here would be let in. With one, it has no cookie.
        if not self._login and not _is_loopback(headers.get("host", "")):
            return _no(403, "on loopback the pages answer only to localhost; for other names, see --host")
        if _is_from_another_site(request):
            return _no(403, "requests from other sites are refused")
        is_open = path in OPEN_PATHS or path.startswith(OPEN_FOLDER)
        if self._login and not is_open and not self._login.admits(request.cookies.get(COOKIE, "")):
            if path.startswith("/api/"):
                return _no(401, "log in first")
            return RedirectResponse(f"/login?{urlencode({'then': f'{path}?{request.url.query}'})}", 303)
        if "transfer-encoding" in headers:
            return _no(411, "a request with a body has to give its Content-Length")
        if path not in FILE_PATHS and int(headers.get("content-length", 0)) > MAX_JSON_BYTES:
            return _no(413, too_large(MAX_JSON_BYTES).detail)
        return None


def _no(status: int, why: str) -> Response:
    return JSONResponse({"error": why}, status)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return "@" not in host and (name == "localhost" or ipaddress.ip_address(name).is_loopback)
    return False


def _is_from_another_site(request: Request) -> bool:
    """A link to a page may be followed from anywhere. Browsers send Sec-Fetch only to loopback and over TLS."""
    headers = request.headers
    if (origin := headers.get("origin")) and origin.partition("://")[2].lower() != headers.get("host", "").lower():
        return True
    is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    return is_foreign and not (is_link and not request.scope["path"].startswith("/api/"))
