"""The node's records on disk, until the dashboard has them and for as long after as there is room."""

import json
import logging
import shutil
import sqlite3
import threading
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from edge.delivery.protocol import REJECTED, RETRY, STORED
from edge.state import StateError

FORMAT_VERSION = 1
WAITING = "waiting"
SCHEMA = f"""
BEGIN;
CREATE TABLE records (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL,
    body BLOB NOT NULL,
    is_live INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT '{WAITING}',
    stored_by TEXT,
    receipt INTEGER,
    reason TEXT
);
CREATE INDEX records_by_state ON records (state);
CREATE INDEX records_by_receipt ON records (stored_by, receipt) WHERE receipt IS NOT NULL;
CREATE TABLE pictures (n INTEGER PRIMARY KEY REFERENCES records ON DELETE CASCADE, jpeg BLOB NOT NULL);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# Beside the pictures, so that changing one's worth does not write it again. A release that lacks this table can still
# use the file, and the pictures that it adds come to be worth nothing.
WORTHS = """
BEGIN;
CREATE TABLE IF NOT EXISTS worths (n INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE, worth REAL NOT NULL);
CREATE INDEX IF NOT EXISTS worths_in_order ON worths (worth);
INSERT INTO worths SELECT n, 0 FROM pictures WHERE n > (SELECT coalesce(max(n), 0) FROM worths);
COMMIT;
"""
REVISED_WITHIN = 500  # records
OUTDATE = f"""UPDATE worths SET worth = 0 WHERE n IN (
    SELECT n FROM records WHERE n BETWEEN :number - {REVISED_WITHIN} AND :number - 1
    AND topic = 'finding' AND instr(body, :id)
)"""
# What the quota takes, in order, and the count that it adds to. The dashboard has what is stored.
GIVING_UP: tuple[tuple[str, str, str | None], ...] = (
    ("records", f"SELECT n FROM records WHERE state = '{STORED}' ORDER BY n", None),
    ("pictures", "SELECT n FROM worths ORDER BY worth, n", "pictures_dropped"),
    ("records", f"SELECT n FROM records WHERE state = '{REJECTED}' ORDER BY n", "records_dropped"),
    ("records", "SELECT n FROM records WHERE topic = 'coverage' ORDER BY n", "records_dropped"),
    ("records", "SELECT n FROM records ORDER BY n", "records_dropped"),
)
GIVE_UP_AT_ONCE = 8
GIVE_UP_ON_A_FULL_DISK = 64
KEEP_FREE_BYTES = 200_000_000
WAL_PAGES, WAL_BYTES = 256, 4 << 20

log = logging.getLogger(__name__)


class Parcel(NamedTuple):
    topic: str
    body: bytes
    picture: bytes | None = None
    is_live: bool = True  # not from a file
    worth: float = 0.0  # of its picture; see `edge.delivery.worth`
    revises: str | None = None  # the id of a finding whose earlier pictures this one makes needless


class Outbox:
    """Safe from several threads. A method that returns has reached the disk; one that cannot raises sqlite3.Error."""

    def __init__(self, path: Path, quota_mb: float) -> None:
        self.path, self._quota_bytes = path, quota_mb * 1e6
        self._lock = threading.Lock()
        try:
            try:
                self._open()
            except sqlite3.DatabaseError as error:
                if type(error) is not sqlite3.DatabaseError:  # its subclasses are not damage
                    raise
                self._set_aside(error)
                self._open()
        except sqlite3.Error as error:
            raise StateError(f"cannot open {path} ({error}); make room on its disk, or give another --state") from None

    @property
    def backlog(self) -> int:
        return self._states[WAITING] + self._states[RETRY]

    @property
    def rejected(self) -> int:
        return self._states[REJECTED]

    def note(self, name: str, otherwise: Any = None) -> Any:
        return self._notes.get(name, otherwise)

    def add(self, parcels: Sequence[Parcel], notes: Mapping[str, Any] | None = None) -> None:
        with self._changing() as database:
            for topic, body, picture, is_live, worth, revises in parcels:
                sql = "INSERT INTO records (topic, body, is_live) VALUES (?, ?, ?)"
                number = database.execute(sql, (topic, body, is_live)).lastrowid
                if picture:
                    database.execute("INSERT INTO pictures VALUES (?, ?)", (number, picture))
                    database.execute("INSERT INTO worths VALUES (?, ?)", (number, worth))
                if picture and revises:
                    database.execute(OUTDATE, {"number": number, "id": json.dumps(revises).encode()})
            self._next_states[WAITING] += len(parcels)
            self._next_notes |= notes or {}
            limits = [self._quota_bytes] * len(GIVING_UP)
            if shutil.disk_usage(self.path.parent).free < KEEP_FREE_BYTES:  # what is stored must not fill the disk
                limits[0] = min(self._quota_bytes, self.path.stat().st_size - WAL_BYTES)
            for step, limit in zip(GIVING_UP, limits, strict=True):
                while self._used_bytes() > limit and self._give_up(*step, GIVE_UP_AT_ONCE):
                    pass

    def make_room(self) -> None:
        """On a full disk: free the pages of some records that the dashboard has, and the log's too."""
        with self._lock:
            self._database.execute("PRAGMA wal_checkpoint(RESTART)")
        with self._changing():
            self._give_up(*GIVING_UP[0], GIVE_UP_ON_A_FULL_DISK)

    def waiting(self, most: int, most_bytes: int, after: int = 0) -> dict[int, Parcel]:
        """The oldest by their numbers; at least one, if any waits."""
        sql = """SELECT n, topic, body, jpeg FROM records LEFT JOIN pictures USING (n)
            WHERE state = ? AND n > ? ORDER BY n LIMIT ?"""
        found = {}
        with self._lock:
            rows = self._database.execute(sql, (WAITING, after, most))
            for number, topic, body, picture in rows:
                found[number] = Parcel(topic, body, picture)
                if (most_bytes := most_bytes - len(body) - len(picture or b"")) <= 0:
                    break
            rows.close()
        return found

    def answer(self, answers: Mapping[int, tuple[str, str | None]], dashboard: str, receipt: int | None) -> None:
        """Each record's answer and its reason, by number."""
        sql = (
            f"UPDATE records SET state = ?, reason = ?, stored_by = ?, receipt = ? WHERE n = ? AND state = '{WAITING}'"
        )
        with self._changing() as database:
            for state in (STORED, RETRY, REJECTED):
                by = (dashboard, receipt) if state == STORED else (None, None)
                rows = [(state, reason, *by, number) for number, (given, reason) in answers.items() if given == state]
                self._move(WAITING, state, database.executemany(sql, rows).rowcount if rows else 0)

    def meet(self, address: str, dashboard_id: str, receipt: int) -> None:
        """Queue again what this dashboard lacks: it may be new, or restored from a backup.

        What came from files is not offered to another address, so that a trial never reaches an estate's records.
        """
        again = f"UPDATE records SET state = '{WAITING}', stored_by = NULL, receipt = NULL WHERE "
        known, last_address = self.note("dashboards", {}), self.note("last_dashboard")
        with self._changing() as database:
            since = receipt if known.get(address) == dashboard_id else -1
            count = database.execute(again + "stored_by = ? AND receipt > ?", (address, since)).rowcount
            if last_address != address:
                count += database.execute(again + "stored_by != ? AND is_live", (address,)).rowcount
            self._move(STORED, WAITING, count)
            self._next_notes |= {"dashboards": known | {address: dashboard_id}, "last_dashboard": address}
        if count:
            log.info("sending %d records again, which this dashboard may lack", count)

    def retry(self) -> None:
        if self._states[RETRY]:
            with self._changing() as database:
                sql = "UPDATE records SET state = ? WHERE state = ?"
                self._move(RETRY, WAITING, database.execute(sql, (WAITING, RETRY)).rowcount)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _open(self) -> None:
        self._database = database = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        try:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise StateError(f"{self.path} was written by a newer release; upgrade Teascout")
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
                "PRAGMA secure_delete = OFF;"  # or each picture wears the card a second time
                f"PRAGMA wal_autocheckpoint = {WAL_PAGES}; PRAGMA journal_size_limit = {WAL_BYTES};"
            )
            if not version:
                database.executescript(SCHEMA)
            database.executescript(WORTHS)
            database.execute("INSERT OR IGNORE INTO notes VALUES ('id', ?)", (json.dumps(uuid.uuid4().hex),))
            self._notes = {name: json.loads(value) for name, value in database.execute("SELECT * FROM notes")}
            self._states = Counter(dict(database.execute("SELECT state, count(*) FROM records GROUP BY state")))
        except BaseException:
            database.close()
            raise

    def _set_aside(self, error: Exception) -> None:
        """A node with nobody near it has to go on, and the old file may yet be recovered."""
        aside = self.path.with_name(f"damaged-{uuid.uuid4().hex[:8]}-{self.path.name}")
        for ending in ("-wal", "-shm", ""):
            if (part := Path(f"{self.path}{ending}")).exists():
                part.rename(f"{aside}{ending}")
        log.error("%s is damaged (%s); it is kept as %s, and a new one is begun", self.path, error, aside.name)

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        """The counts and notes in memory change only once the transaction has committed."""
        with self._lock:
            self._next_states, self._next_notes = self._states.copy(), self._notes.copy()
            self._database.execute("BEGIN IMMEDIATE")
            try:
                yield self._database
                changed = [(name, json.dumps(new)) for name, new in self._next_notes.items() if new != self.note(name)]
                self._database.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", changed)
                self._database.commit()
            finally:
                self._database.rollback()
            self._states, self._notes = self._next_states, self._next_notes

    def _move(self, old: str, new: str, count: int) -> None:
        self._next_states[old] -= count
        self._next_states[new] += count

    def _used_bytes(self) -> int:
        sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"  # noqa: E501
        return self._database.execute(sql).fetchone()[0]

    def _give_up(self, table: str, choice: str, counted_as: str | None, most: int) -> int:
        first = f"({choice} LIMIT {most})"
        if table == "records":
            self._next_states.subtract(
                row[0] for row in self._database.execute(f"SELECT state FROM records WHERE n IN {first}")
            )
        count = self._database.execute(f"DELETE FROM {table} WHERE n IN {first}").rowcount
        if count and counted_as:
            self._next_notes[counted_as] = self._next_notes.get(counted_as, 0) + count
        return count
