"""`edge dashboard` and `edge export`."""

import gc
import logging
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from enum import Enum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from edge.cli.node_options import StateOption
from edge.cli.signals import stop_on_signal
from edge.cli.terminal import show
from edge.link.endpoints import DEFAULT_DASHBOARD
from engine.errors import TeascoutError

log = logging.getLogger(__name__)


class Format(str, Enum):
    CSV = "csv"
    GEOJSON = "geojson"
    XLSX = "xlsx"


class Table(str, Enum):
    FINDINGS = "findings"
    COVERAGE = "coverage"
    BLOCKS = "blocks"


def _file(text: str) -> Any:
    return typer.Option(metavar="FILE", exists=True, dir_okay=False, help=text)


def dashboard(
    state: StateOption = None,
    bind: Annotated[
        str, typer.Option(metavar="ENDPOINT", help="Where nodes connect. Off loopback they have to be paired.")
    ] = DEFAULT_DASHBOARD,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where the pages are served. Off loopback they need `edge password`.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The pages' port; 0 for any free one.")
    ] = 8080,
    alerts: Annotated[str | None, typer.Option(metavar="ENDPOINT", help="Also publish alerts here.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="For uploaded photos. [default: the starter]")
    ] = None,
    background: Annotated[Path | None, _file("An MBTiles file to draw under the map.")] = None,
    tls_cert: Annotated[Path | None, _file("Serve HTTPS with this PEM certificate.")] = None,
    tls_key: Annotated[Path | None, _file("The certificate's key, if that is a file of its own.")] = None,
) -> None:
    """Receive findings and coverage from nodes, and serve the pages."""
    stop = stop_on_signal()
    require_extra()

    from edge.dashboard.service import Options, running_dashboard
    from edge.state import state_folder

    options = Options(state_folder(state), bind, host, port, alerts, model, background, tls_cert, tls_key)
    with running_dashboard(options, stop) as running:
        gc.freeze()  # or each full collection stops every thread to look through the libraries
        log.info("receiving on %s; records are kept in %s", running.endpoint, options.state)
        if running.alerts_endpoint:
            log.info("publishing alerts on %s", running.alerts_endpoint)
        show(f"The dashboard is at {running.address}")
        stop.wait()


def export(
    state: StateOption = None,
    form: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="[default: by --out's ending, or csv]")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="[default: standard output, but not for xlsx]")
    ] = None,
    table: Annotated[Table, typer.Option(case_sensitive=False, help="What to export.")] = Table.FINDINGS,
    pictures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each finding's evidence here, as ID.jpg.")
    ] = None,
    reviewed: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the reviewed photos as class folders, and no table.")
    ] = None,
) -> None:
    """Write the dashboard's records for a spreadsheet, a map or training. Safe while the dashboard runs."""
    require_extra()

    from edge.dashboard import export
    from edge.dashboard.database import opened_database
    from edge.dashboard.figures.ranking import period_ending
    from edge.dashboard.figures.scope import Scope
    from edge.dashboard.store import Store
    from edge.state import state_folder
    from engine.runtime.atomic import replacing

    has_table = form or out or not reviewed
    form = form or next((kind for kind in Format if out and out.suffix.lower() == f".{kind.value}"), Format.CSV)
    if form is Format.XLSX and not out:
        raise TeascoutError("xlsx is written to a file; give --out findings.xlsx")
    if reviewed and reviewed.exists() and any(reviewed.iterdir()):
        raise TeascoutError(f"{reviewed} is not empty; give a new folder, or a corrected photo would be in two classes")
    with opened_database(state_folder(state)) as engine:
        filing = Store(engine).filing
        with engine.connect() as connection:
            if has_table:
                if table is Table.BLOCKS:
                    rows = export.block_table(connection, filing, period_ending(filing, None))
                else:
                    rows = export.record_table(connection, filing, table.value, Scope())
                with replacing(out) if out else nullcontext(sys.stdout.buffer) as file:
                    file.writelines(export.encoded(rows, form.value, for_excel=bool(out)))
            if pictures:
                _write_files(pictures, export.evidence_photos(connection))
            if reviewed:
                from edge.dashboard.training_set import reviewed_photos  # slow to import

                _write_files(reviewed, reviewed_photos(connection))


def _write_files(folder: Path, files: Iterable[tuple[str, bytes]]) -> None:
    count = 0
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
        count += 1
    log.info("wrote %d pictures to %s", count, folder)


def require_extra() -> None:
    if not all(map(find_spec, ("alembic", "fastapi", "pyproj", "sqlalchemy", "uvicorn", "xlsxwriter"))):
        raise TeascoutError("this command needs the dashboard extra; in a clone, run: pip install '.[dashboard]'")
