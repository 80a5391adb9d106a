"""Opening the dashboard's SQLite file, bringing it up to this release's format, and asking it."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from edge.state import StateError

FILE_NAME = "dashboard.sqlite"
MIGRATIONS = Path(__file__).with_name("migrations")
BUSY_S = 5.0
# Large pages suit the pictures, and a long log lets the indexes' pages be written less often.
# Some builds of SQLite would write zeros over each picture that the quota takes.
PRAGMAS = """
PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;
PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 100000000;
"""

Row = dict[str, Any]


@contextmanager
def opened_database(state: Path, create: bool = False) -> Iterator[sa.Engine]:
    """Readers and one writer can have it open together."""
    path = state / FILE_NAME
    if not create and not path.is_file():
        raise StateError(f"{state} holds no dashboard's records; give the --state that `edge dashboard` runs with")
    address = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(address, connect_args={"timeout": BUSY_S}, max_overflow=-1)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # the driver's own transactions leave out changes of the schema
        connection.executescript(PRAGMAS)

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        """A reader cannot turn into a writer once another has written, so a writer says so at the start."""
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    try:
        _migrate(engine, path)
        yield engine
    except sa.exc.DBAPIError as error:
        raise StateError(f"cannot use {path} ({error.orig}); check its disk, or restore it from a backup") from None
    finally:
        engine.dispose()


def ask(connection: sa.Connection, sql: str, **given: Any) -> Any:
    """A list is passed as JSON, for `IN (SELECT value FROM json_each(:name))`."""
    values = {name: json.dumps(one) if isinstance(one, list) else one for name, one in given.items()}
    return connection.exec_driver_sql(sql, values)


def insert_rows(connection: sa.Connection, table: sa.Table, rows: Sequence[Row], on_conflict: str = "IGNORE") -> None:
    """Straight to the driver: SQLAlchemy's handling of each value would halve the rate."""
    if rows:
        names, marks = ", ".join(f'"{name}"' for name in rows[0]), ", ".join("?" * len(rows[0]))
        sql = f"INSERT OR {on_conflict} INTO {table.name} ({names}) VALUES ({marks})"
        connection.exec_driver_sql(sql, [tuple(row.values()) for row in rows])


def read_note(connection: sa.Connection, name: str) -> Any:
    return json.loads(ask(connection, "SELECT value FROM notes WHERE name = :name", name=name).scalar() or "null")


def write_note(connection: sa.Connection, name: str, value: object) -> None:
    ask(connection, "INSERT OR REPLACE INTO notes VALUES (:name, :value)", name=name, value=json.dumps(value))


def _migrate(engine: sa.Engine, path: Path) -> None:
    """In one transaction, so that a kill leaves the old format or the new."""
    known = sorted(script.name.partition("_")[0] for script in MIGRATIONS.glob("versions/[0-9]*.py"))
    with engine.begin() as connection:
        has_one = sa.inspect(connection).has_table("alembic_version")
        revision = ask(connection, "SELECT version_num FROM alembic_version").scalar() if has_one else None
        if revision not in (None, *known):
            raise StateError(f"{path} was written by a newer release; upgrade Teascout")
        if revision != known[-1]:
            from alembic import command, config  # a quarter of the time that a small export takes

            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, "head")
