"""The API's files: exports out, photos in, and the map's background."""

from collections.abc import Callable, Iterator
from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Depends, Path, Response
from fastapi.responses import StreamingResponse

from edge.dashboard import export, training_set
from edge.dashboard.background import media_type
from edge.dashboard.figures.ranking import Order
from edge.dashboard.figures.walk import Walk, as_gpx
from edge.dashboard.store import Store
from edge.dashboard.uploads import MAX_PHOTO_BYTES, Upload
from edge.dashboard.web import figures_api
from edge.dashboard.web.board import Period, Selection, TheBoard, TheStore, file_of

Format = Literal["csv", "xlsx", "geojson"]
TileNumber = Annotated[int, Path(ge=-(1 << 30), le=1 << 30)]

MEDIA_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "geojson": "application/geo+json",
    "gpx": "application/gpx+xml",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "zip": "application/zip",
}

router = APIRouter()


def _download(store: Store, name: str, ending: str, pieces: Callable[[sa.Connection], Iterator[bytes]]) -> Response:
    def stream() -> Iterator[bytes]:
        with store.reading() as connection:
            yield from pieces(connection)

    saved_as = {"content-disposition": f'attachment; filename="{name}-{store.estate.today()}.{ending}"'}
    return StreamingResponse(stream(), headers=saved_as, media_type=MEDIA_TYPES[ending])


@router.get("/export/walk.gpx", response_class=Response)
def walk_file(store: TheStore, walk: Annotated[Walk, Depends(figures_api.walk)]) -> Response:
    return _download(store, "walk", "gpx", lambda _: iter([as_gpx(walk)]))


@router.get("/export/reviewed.zip", response_class=Response)
def reviewed_photos(store: TheStore) -> Response:
    """Class folders for `edge train` and `edge adapt`."""

    def pieces(connection: sa.Connection) -> Iterator[bytes]:
        return export.through_a_file(
            lambda file: training_set.write_zip(training_set.reviewed_photos(connection), file)
        )

    return _download(store, "reviewed", "zip", pieces)


@router.get("/export/blocks.{form}", response_class=Response)
def block_file(store: TheStore, period: Period, form: Format, order: Order = "incidence") -> Response:
    return _download(
        store, "blocks", form, lambda db: export.encoded(export.block_table(db, store.filing, period, order), form)
    )


@router.get("/export/{table}.{form}", response_class=Response)
def record_file(store: TheStore, table: Literal["findings", "coverage"], form: Format, scope: Selection) -> Response:
    """All that are stored, unless they are narrowed."""
    return _download(
        store, table, form, lambda db: export.encoded(export.record_table(db, store.filing, table, scope), form)
    )


@router.post("/photos")
def diagnose(
    board: TheBoard,
    content: Annotated[bytes, Depends(file_of(MAX_PHOTO_BYTES))],
    name: str = "",
    bundle: str | None = None,
    jpeg: bool = False,
) -> Upload:
    """The body is the photo. `bundle` is the checksum of one that the dashboard holds. `jpeg` asks for a copy."""
    return board.uploads.take(content, name, bundle, jpeg)


@router.get("/background/{zoom}/{x}/{y}", response_class=Response)
def tile(board: TheBoard, zoom: Annotated[int, Path(ge=0, le=30)], x: TileNumber, y: TileNumber) -> Response:
    """Empty where the MBTiles file has no tile."""
    found = board.background and board.background.tile(zoom, x, y)
    kept = {"cache-control": "private, max-age=3600"}
    return Response(found, headers=kept, media_type=kind) if (kind := media_type(found)) else Response(status_code=204)
