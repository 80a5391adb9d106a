"""`edge dashboard` and `edge export`."""

import logging
import sys
from contextlib import closing, nullcontext
from enum import Enum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from edge.cli.node_options import StateOption
from edge.cli.signals import stop_on_signal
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


def dashboard(
    state: StateOption = None,
    bind: Annotated[
        str, typer.Option(metavar="ENDPOINT", help="Where nodes connect. Off loopback they have to be paired.")
    ] = DEFAULT_DASHBOARD,
) -> None:
    """Receive findings and coverage from nodes, and store them."""
    stop = stop_on_signal()
    _require_extra()

    from edge.dashboard.database import opened_database
    from edge.dashboard.receiver import Receiver
    from edge.dashboard.store import Store
    from edge.link.keys import Keys
    from edge.state import locked, state_folder

    folder = state_folder(state)
    with (
        locked(folder, "dashboard"),
        opened_database(folder, create=True) as engine,
        closing(Receiver(bind, Store(engine), Keys(folder))) as receiver,
    ):
        log.info("receiving on %s; records are kept in %s", receiver.endpoint, folder)
        receiver.serve(stop)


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
) -> None:
    """Write the dashboard's records for a spreadsheet or a map. Safe while the dashboard runs."""
    _require_extra()

    from edge.dashboard import export
    from edge.dashboard.database import opened_database
    from edge.state import state_folder
    from engine.atomic import replacing

    form = form or next((kind for kind in Format if out and out.suffix.lower() == f".{kind.value}"), Format.CSV)
    if form is Format.XLSX and not out:
        raise TeascoutError("xlsx is written to a file; give --out findings.xlsx")
    with opened_database(state_folder(state)) as engine, engine.connect() as connection:
        with replacing(out) if out else nullcontext(sys.stdout.buffer) as file:
            heading, rows = export.read_table(connection, table.value)
            if form is Format.CSV:
                export.write_csv(heading, rows, file, for_excel=bool(out))
            elif form is Format.GEOJSON:
                export.write_geojson(heading, rows, file)
            else:
                export.write_xlsx(heading, rows, file, table.value)
        if pictures:
            log.info("wrote %d pictures to %s", sum(1 for _ in export.write_pictures(connection, pictures)), pictures)


def _require_extra() -> None:
    if not all(map(find_spec, ("alembic", "sqlalchemy", "xlsxwriter"))):
        raise TeascoutError("this command needs the dashboard extra; in a clone, run: pip install '.[dashboard]'")
