"""The bundles that the dashboard holds, and which node is to run which."""

import hashlib
import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa

from edge.clock import now_ms
from edge.dashboard import schema
from edge.dashboard.database import ask, insert_rows
from edge.dashboard.estate import MissingError, RequestError, tidy
from edge.dashboard.records import Fetch, Update
from edge.dashboard.store import CameraId, Store
from edge.delivery import protocol
from edge.messages import Message
from engine.errors import BundleError
from engine.runtime.atomic import replacing

MOST_BUNDLES = 50
IS_OPEN = f"state NOT IN {protocol.ORDER_ENDINGS}"


@dataclass(frozen=True)
class HeldBundle:
    sha256: str
    model: str
    name: str
    labels: list[str]
    size: int
    added: datetime


def bundle_path(state: Path, sha256: str) -> Path:
    return state / "bundles" / f"{sha256}.bundle"


def held_bundles(connection: sa.Connection, store: Store) -> list[HeldBundle]:
    """The newest first."""
    sql = "SELECT sha256, model, name, labels, size, added_ms FROM bundles ORDER BY added_ms DESC"
    return [
        HeldBundle(sha256, model, name, json.loads(labels), size, store.estate.time_at(added_ms))
        for sha256, model, name, labels, size, added_ms in ask(connection, sql)
    ]


def held_bundle(store: Store, sha256: str) -> HeldBundle:
    with store.reading() as connection:
        if not (found := [bundle for bundle in held_bundles(connection, store) if bundle.sha256 == sha256]):
            raise MissingError("the dashboard holds no such bundle")
    return found[0]


def add_bundle(store: Store, content: bytes, name: str) -> HeldBundle:
    from engine.bundle import Bundle  # it brings numba, which most dashboards never need

    name = tidy(name)[:100] or "bundle"
    if len(content) > protocol.MAX_BUNDLE_BYTES:
        raise RequestError(f"{name}: larger than the limit of {protocol.MAX_BUNDLE_BYTES >> 20} MiB")
    path = bundle_path(store.folder, sha256 := hashlib.sha256(content).hexdigest())
    with replacing(path) as file:
        file.write(content)
    try:
        bundle = Bundle.load(path)
        row = {"sha256": sha256, "model": bundle.id, "name": name, "labels": json.dumps(list(map(str, bundle.labels)))}
        with store.writing() as connection:
            insert_rows(connection, schema.bundles, [row | {"size": len(content), "added_ms": now_ms()}], "REPLACE")
            if ask(connection, "SELECT count(*) FROM bundles").scalar_one() > MOST_BUNDLES:
                raise BundleError(f"the dashboard holds its limit of {MOST_BUNDLES} bundles; remove one")
    except BundleError as error:
        path.unlink(missing_ok=True)
        raise RequestError(str(error).replace(str(path), name)) from None
    return held_bundle(store, sha256)


def remove_bundle(store: Store, sha256: str) -> None:
    """Nodes that run it keep their copies."""
    held_bundle(store, sha256)
    with store.writing() as connection:
        ask(connection, "DELETE FROM bundles WHERE sha256 = :sha256", sha256=sha256)
        ask(connection, "DELETE FROM orders WHERE sha256 = :sha256", sha256=sha256)
    bundle_path(store.folder, sha256).unlink(missing_ok=True)


def known_cameras(connection: sa.Connection) -> list[CameraId]:
    return [(node, camera) for node, camera in ask(connection, "SELECT node, camera FROM nodes ORDER BY 1, 2")]


def order(store: Store, sha256: str, cameras: Sequence[CameraId]) -> None:
    """It takes the place of any earlier order to the same camera."""
    held_bundle(store, sha256)
    with store.writing() as connection:
        if strangers := sorted(set(cameras) - set(known_cameras(connection))):
            raise MissingError("no camera {1} of a node {0} has reached this dashboard".format(*strangers[0]))
        new = {"sha256": sha256, "state": "waiting", "received": 0, "ordered_ms": now_ms()}
        rows = [{"node": node, "camera": camera, "id": uuid.uuid4().hex, **new} for node, camera in cameras]
        insert_rows(connection, schema.orders, rows, "REPLACE")


def withdraw(store: Store, camera: CameraId) -> None:
    with store.writing() as connection:
        sql = "DELETE FROM orders WHERE node = :node AND camera = :camera AND state IN ('waiting', 'receiving')"
        if not ask(connection, sql, node=camera[0], camera=camera[1]).rowcount:
            raise MissingError("no bundle is on its way to that camera; to go back, send it the earlier one")


def follow_orders(store: Store, updates: Mapping[CameraId, Update | None]) -> dict[CameraId, Message]:
    """Note what nodes say of their orders. Gives an offer for each that has not heard of its own."""
    offers, news = {}, []
    with store.reading() as connection:
        for row in ask(connection, "SELECT orders.*, size FROM orders JOIN bundles USING (sha256)").all():
            if (update := updates.get(camera := (row.node, row.camera))) and update.order == row.id:
                if (told := (update.state, update.received, update.reason)) != (row.state, row.received, row.reason):
                    news.append((*told, row.id))
            elif camera in updates and row.state not in protocol.ORDER_ENDINGS:
                offers[camera] = {"order": row.id, "sha256": row.sha256, "size": row.size}
    if news:
        with store.writing(is_news=False) as connection:
            connection.exec_driver_sql("UPDATE orders SET state = ?, received = ?, reason = ? WHERE id = ?", news)
    return offers


def chunk_for(store: Store, node: str, fetch: Fetch) -> bytes:
    """Empty if this node has no such order, or the file is gone."""
    with store.reading() as connection:
        sql = f"SELECT sha256 FROM orders WHERE id = :order AND node = :node AND {IS_OPEN}"
        sha256 = ask(connection, sql, order=fetch.order, node=node).scalar()
    try:
        with bundle_path(store.folder, sha256 or "none").open("rb") as file:
            file.seek(fetch.offset)
            return file.read(protocol.CHUNK_BYTES)
    except OSError:
        return b""
