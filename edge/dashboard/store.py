"""The dashboard's records, shared between the receiver, the pages and the housekeeping."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from edge.clock import now_ms
from edge.dashboard.arrivals import RECORD_TABLES, Arrivals, add_records, refile
from edge.dashboard.database import ask, read_note, write_note
from edge.dashboard.estate import Estate
from edge.dashboard.filing import Filing

REFILED_AT_ONCE = 2000  # so that nodes and reviewers never wait long

CameraId = tuple[str, str]  # the node's name, and its camera's


class Batch(NamedTuple):
    node: str
    outbox: str
    arrivals: Arrivals


class Store:
    """Safe from several threads. Each method is one transaction."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._writer = engine, engine.execution_options(writes=True)
        self._lock = threading.Lock()  # SQLite's own waiting lets a busy writer starve the others
        self.folder = Path(str(engine.url.database)).parent
        self.changes = 0  # rises with each commit that can change a figure
        with engine.connect() as connection:
            self.id: str = read_note(connection, "id")
            settings = read_note(connection, "estate")
            self.filing = Filing(connection, Estate.model_construct(**settings or {}))
        if not settings:  # so that the days stay as they are if this machine's zone changes
            self.set_estate(self.estate)

    @property
    def estate(self) -> Estate:
        return self.filing.estate

    def reading(self) -> sa.Connection:
        return self._engine.connect()

    @contextmanager
    def writing(self, is_news: bool = True) -> Iterator[sa.Connection]:
        with self._lock:
            with self._writer.begin() as connection:
                yield connection
            self.changes += is_news

    @contextmanager
    def rearranging(self, estate: Estate | None = None, moves_records: bool = True) -> Iterator[sa.Connection]:
        """For a change of blocks or settings. Stored records follow it through `refile_some`."""
        with self._lock:
            with self._writer.begin() as connection:
                yield connection
                filing = Filing(connection, estate or self.estate)
                write_note(connection, "estate", filing.estate.model_dump())
                if moves_records:
                    last = {part: f"SELECT coalesce(max(n), 0) FROM {table}" for part, table in RECORD_TABLES.items()}
                    write_note(connection, "refiling", {part: ask(connection, last[part]).scalar() for part in last})
            self.filing = filing
            self.changes += 1

    def set_estate(self, estate: Estate) -> None:
        with self.rearranging(estate, moves_records=estate.time_zone != self.estate.time_zone):
            pass

    def to_refile(self) -> int:
        with self.reading() as connection:
            return sum((read_note(connection, "refiling") or {}).values())

    def refile_some(self) -> bool:
        """The newest first, since the pages show those. False if there was nothing to do."""
        if not self.to_refile():
            return False
        with self.writing() as connection:
            left = read_note(connection, "refiling")
            for part, newest in left.items():
                left[part] = max(newest - REFILED_AT_ONCE, 0)
                refile(connection, self.filing, part, range(left[part] + 1, newest + 1))
            write_note(connection, "refiling", left)
        return True

    def receipt(self, node: str, outbox: str) -> int:
        with self.reading() as connection:
            sql = "SELECT receipt FROM receipts WHERE node = :node AND outbox = :outbox"
            return ask(connection, sql, node=node, outbox=outbox).scalar() or 0

    def add(self, batches: Sequence[Batch]) -> list[int]:
        """Each batch's receipt, once they have all committed."""
        arrivals = [arrival for batch in batches for arrival in batch.arrivals]
        sql = """INSERT INTO receipts VALUES (:node, :outbox, 1)
            ON CONFLICT DO UPDATE SET receipt = receipt + 1 RETURNING receipt"""
        with self.writing() as connection:
            add_records(connection, self.filing, arrivals)
            _note_seen(connection, {(record.node, record.camera): None for record, _ in arrivals})
            return [ask(connection, sql, node=batch.node, outbox=batch.outbox).scalar_one() for batch in batches]

    def note_statuses(self, statuses: Mapping[CameraId, str | None]) -> None:
        with self.writing(is_news=False) as connection:
            _note_seen(connection, statuses)


def _note_seen(connection: sa.Connection, statuses: Mapping[CameraId, str | None]) -> None:
    sql = """INSERT INTO nodes (node, camera, first_seen_ms, last_seen_ms, status) VALUES (?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET last_seen_ms = excluded.last_seen_ms, status = coalesce(excluded.status, status)"""
    if rows := [(*camera, now_ms(), now_ms(), status) for camera, status in statuses.items()]:
        connection.exec_driver_sql(sql, rows)
