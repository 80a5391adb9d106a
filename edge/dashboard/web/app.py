"""The web application, and how it answers a mistake."""

from importlib import metadata
from pathlib import Path

import sqlalchemy as sa
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp
from xstatic.pkg import leaflet

from edge.dashboard.estate import MissingError
from edge.dashboard.login import TooManyAttemptsError, WrongPasswordError
from edge.dashboard.web import estate_api, figures_api, files_api, nodes_api, pages
from edge.dashboard.web.board import Board
from edge.dashboard.web.guard import Guard
from engine.errors import TeascoutError

STATUSES = {MissingError: 404, WrongPasswordError: 401, TooManyAttemptsError: 429}


def create_app(board: Board) -> ASGIApp:
    # FastAPI's own documentation pages would load their scripts from the internet.
    app = FastAPI(
        title="Teascout",
        version=metadata.version("teascout"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.state.board = board
    for part in (figures_api, estate_api, nodes_api, files_api):
        app.include_router(part.router, prefix="/api")
    app.include_router(pages.router, include_in_schema=False)
    app.mount("/static/leaflet", StaticFiles(directory=leaflet.BASE_DIR))
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (
        TeascoutError,
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
        sa.exc.OperationalError,
        OSError,
    ):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(GZipMiddleware, minimum_size=2000, compresslevel=1)
    return Guard(app, board.login)


def _explain(request: Request, error: Exception) -> Response:
    """One line with the cause: as JSON for the API, and as a page for a person."""
    status, why, headers = STATUSES.get(type(error), 400), str(error), {}
    if isinstance(error, TooManyAttemptsError):
        headers["retry-after"] = str(error.wait_s)
    elif isinstance(error, HTTPException):
        status, why = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:])) or "the body"
        status, why = 422, f"{field[:100]}: {first['msg'].removeprefix('Value error, ')}"
    elif isinstance(error, sa.exc.OperationalError | OSError):
        status, why = 503, f"the dashboard cannot use its disk now ({getattr(error, 'orig', error)})"
    why = why.encode(errors="replace").decode()
    if request.scope["path"].startswith(("/api/", "/static/")):
        return JSONResponse({"error": why}, status, headers)
    return pages.render(request, "error", status, why=why)
