"""A copy of a dashboard's state folder, taken while it runs."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from edge.dashboard.database import FILE_NAME, opened_database
from edge.dashboard.login import PASSWORD_FILE
from edge.dashboard.rollout import bundle_path
from edge.link.keys import Keys
from edge.state import StateError


def back_up(state: Path, out: Path) -> None:
    """`out` is itself a state folder. It appears whole or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise StateError(f"{out} is in use; give a new folder, so that no earlier backup is lost")
    with opened_database(state) as engine:
        out.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=out.absolute().parent) as beside:
            (aside := Path(beside, "state")).mkdir(mode=0o700)
            try:
                with closing(engine.raw_connection()) as source, closing(sqlite3.connect(aside / FILE_NAME)) as copy:
                    assert source.driver_connection
                    source.driver_connection.backup(copy)  # in one step, so it sees one moment and blocks no writer
                    (fault,) = copy.execute("PRAGMA quick_check(1)").fetchone()
                    bundles = [bundle_path(state, sha256) for (sha256,) in copy.execute("SELECT sha256 FROM bundles")]
            except sqlite3.Error as error:
                fault = str(error)
            if fault != "ok":
                raise StateError(f"no backup was made ({fault}); check the disks of {state} and {out}")
            for path in (Keys(state).path, state / PASSWORD_FILE, *bundles):
                with suppress(FileNotFoundError):
                    (target := aside / path.relative_to(state)).parent.mkdir(exist_ok=True)
                    shutil.copy(path, target)
                    with target.open("rb") as written:
                        os.fsync(written.fileno())
            aside.replace(out)
