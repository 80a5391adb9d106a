"""Evidence photos: reading them, their damage maps, and their quota."""

import cv2
import numpy as np
import sqlalchemy as sa

from edge.dashboard.database import ask
from edge.dashboard.estate import MissingError
from edge.dashboard.store import Store
from edge.messages import DAMAGE_MAP_SIDE

OVERLAY_PX = 320
TINT_BGR, MOST_OPAQUE = (200, 0, 255), 120  # magenta, which no leaf is
OUTLINED_SHARE = 0.6
DROPPED_AT_ONCE = 500
PICTURED = "findings INDEXED BY ix_findings_pictured WHERE picture_bytes > 0"


def photo_of(connection: sa.Connection, id: str) -> bytes:
    return _part(connection, id, "jpeg", "photo")


def overlay_of(connection: sa.Connection, id: str) -> bytes:
    """A PNG to stretch over the photo. The map says where and not how sure, so it is scaled to its own peak."""
    cells = np.frombuffer(_part(connection, id, "damage_map", "damage map"), np.uint8).reshape(DAMAGE_MAP_SIDE, -1)
    heat = cv2.resize(cells.astype(np.float32) / max(cells.max(), 1), (OVERLAY_PX,) * 2, interpolation=cv2.INTER_CUBIC)
    overlay = np.empty((OVERLAY_PX, OVERLAY_PX, 4), np.uint8)
    overlay[..., :3], overlay[..., 3] = TINT_BGR, MOST_OPAQUE * heat.clip(0, 1)
    edges, _ = cv2.findContours((heat >= OUTLINED_SHARE).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    for grey, width in ((0, 3), (255, 1)):
        cv2.drawContours(overlay, edges, -1, (grey, grey, grey, 255), width, cv2.LINE_AA)
    return cv2.imencode(".png", overlay)[1].tobytes()


def picture_bytes(connection: sa.Connection) -> int:
    return ask(connection, f"SELECT coalesce(sum(picture_bytes), 0) FROM {PICTURED}").scalar_one()


def drop_pictures_over_quota(store: Store) -> bool:
    """Some of the oldest; the reviewed ones last, since they are the estate's training set. False if none had to go."""
    dropped: list[int] = []
    with store.reading() as connection:
        excess = picture_bytes(connection) - store.estate.picture_quota_mb * 1e6
        for are_reviewed in ("IS NULL", "IS NOT NULL"):
            if excess > 0 and not dropped:
                sql = f"SELECT n, picture_bytes FROM {PICTURED} AND reviewed {are_reviewed} ORDER BY n LIMIT :most"
                for number, size in ask(connection, sql, most=DROPPED_AT_ONCE).all():
                    if excess > 0:
                        dropped.append(number)
                        excess -= size
    if dropped:
        with store.writing() as connection:
            chosen = "IN (SELECT value FROM json_each(:dropped))"
            ask(connection, f"DELETE FROM pictures WHERE finding {chosen}", dropped=dropped)
            ask(connection, f"UPDATE findings SET picture_bytes = 0 WHERE n {chosen}", dropped=dropped)
    return bool(dropped)


def _part(connection: sa.Connection, id: str, column: str, what: str) -> bytes:
    sql = f"SELECT {column} FROM findings JOIN pictures ON finding = n WHERE id = :id"
    if not (found := ask(connection, sql, id=id).scalar()):
        raise MissingError(f"no {what} is stored for that finding")
    return found
