"""Opening the dashboard's SQLite file, and bringing it up to this release's format."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from edge.state import StateError

FILE_NAME = "dashboard.sqlite"
MIGRATIONS = Path(__file__).with_name("migrations")
BUSY_S = 5.0
# Large pages suit the pictures, and a long log lets the indexes' pages be written less often.
PRAGMAS = """
PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 100000000;
"""


@contextmanager
def opened_database(state: Path, create: bool = False) -> Iterator[sa.Engine]:
    """Readers and one writer can have it open together."""
    path = state / FILE_NAME
    if not create and not path.is_file():
        raise StateError(f"{state} holds no dashboard's records; give the --state that `edge dashboard` runs with")
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": BUSY_S})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # the driver's own transactions leave out changes of the schema
        connection.executescript(PRAGMAS)

    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    try:
        _migrate(engine, path)
        yield engine
    except sa.exc.DBAPIError as error:
        raise StateError(f"cannot use {path} ({error.orig}); check its disk, or restore it from a backup") from None
    finally:
        engine.dispose()


def _migrate(engine: sa.Engine, path: Path) -> None:
    """In one transaction, so that a kill leaves the old format or the new."""
    config, scripts = Config(), ScriptDirectory(str(MIGRATIONS))
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with engine.begin() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
        if revision not in (None, *(script.revision for script in scripts.walk_revisions())):
            raise StateError(f"{path} was written by a newer release; upgrade Teascout")
        if revision != scripts.get_current_head():
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
