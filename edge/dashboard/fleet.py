"""How each node is doing."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from edge.clock import now_ms
from edge.dashboard.database import ask
from edge.dashboard.estate import MissingError
from edge.dashboard.records import NodeStatus
from edge.dashboard.store import CameraId, Store
from engine.images.folders import in_natural_order

SILENT_AFTER_S = 10
LOW_DISK_MB = 500


@dataclass(frozen=True)
class Order:
    model: str
    name: str
    state: str
    received: int
    size: int
    reason: str | None


@dataclass(frozen=True)
class NodeRow:
    node: str
    camera: str
    condition: str  # silent, trouble, stopped or working
    last_seen: datetime
    silent_s: int
    troubles: list[str]
    status: NodeStatus | None
    order: Order | None


def node_rows(connection: sa.Connection, store: Store) -> list[NodeRow]:
    """Those that need a person come first."""
    sql = """SELECT node, camera, last_seen_ms, status, model, name, state, received, size, reason
        FROM nodes LEFT JOIN orders USING (node, camera) LEFT JOIN bundles USING (sha256)"""
    rows = []
    for node, camera, seen_ms, stored, *order in ask(connection, sql):
        status, silent_s = stored and NodeStatus.model_validate_json(stored), max(now_ms() - seen_ms, 0) // 1000
        troubles = _troubles(status) if status else []
        if status and status.state == "ended":
            condition = "stopped"
        else:
            condition = "silent" if silent_s > SILENT_AFTER_S else "trouble" if troubles else "working"
        seen = store.estate.time_at(seen_ms)
        rows.append(NodeRow(node, camera, condition, seen, silent_s, troubles, status, order[0] and Order(*order)))
    urgency = ("silent", "trouble", "stopped", "working").index
    return sorted(rows, key=lambda row: (urgency(row.condition), in_natural_order(row.node), row.camera))


def forget(store: Store, camera: CameraId) -> None:
    """Its records stay, and it is listed again if it comes back."""
    with store.writing() as connection:
        for table in ("orders", "nodes"):
            sql = f"DELETE FROM {table} WHERE node = :node AND camera = :camera"
            count = ask(connection, sql, node=camera[0], camera=camera[1]).rowcount
        if not count:
            raise MissingError("there is no such node and camera")


def _troubles(status: NodeStatus) -> list[str]:
    troubles = (
        status.camera_trouble,
        status.state == "ended" and status.last_error,
        status.dashboard_trouble,
        status.outbox_trouble and f"its outbox cannot be written: {status.outbox_trouble}",
        status.rejected and f"{status.rejected} of its records were rejected",
        not status.clock_ok and "its clock is not set",
        status.free_disk_mb is not None and status.free_disk_mb < LOW_DISK_MB and "its disk is nearly full",
    )
    return [trouble for trouble in troubles if isinstance(trouble, str) and trouble]
