"""Findings, coverage, the nodes that send them, and what the estate makes of them."""

import json
import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(kind: Any, *names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, **options) for name in names]


def _optional(kind: Any, *names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, **options) for name in names]


def _key(*names: str) -> list[sa.Column[Any]]:
    return _required(sa.Text, *names, primary_key=True)


def _number(*names: str) -> list[sa.Column[Any]]:
    return _required(sa.Integer, *names, primary_key=True)


def _index(table: str, name: str, *columns: str, where: str | None = None) -> None:
    op.create_index(f"ix_{table}_{name}", table, list(columns), sqlite_where=sa.text(where) if where else None)


def _record_table(name: str, *own: sa.Column[Any]) -> None:
    op.create_table(
        name,
        *_number("n"),
        *_required(sa.Text, "id", unique=True),
        *_required(sa.Text, "node", "camera", "kind", "model", "source", "run"),
        *_required(sa.Integer, "time_ms", index=True),
        *_required(sa.Integer, "received_ms", "frame", "day", "square", "block"),
        *_required(sa.Boolean, "clock_ok", "superseded"),
        *_required(sa.Float, "mono_ms"),
        *_optional(sa.Float, "lat", "lon", "accuracy_m", "heading"),
        *_optional(sa.Text, "row", "analysis", "recording"),
        *_optional(sa.Text, "boot", index=True),
        *own,
    )
    _index(name, "recording", "recording", where="recording IS NOT NULL")
    _index(name, "square", "square", "day")


def upgrade() -> None:
    _records()
    _estate()
    _link()
    notes = op.create_table("notes", *_key("name"), *_required(sa.Text, "value"))
    op.bulk_insert(notes, [{"name": "id", "value": json.dumps(uuid.uuid4().hex)}])


def _records() -> None:
    boxes = (f"{box}_{part}" for box in ("box", "crop") for part in "xywh")
    verdict = *_required(sa.Text, "status", "answer"), *_optional(sa.Text, "label"), *_optional(sa.Float, "confidence")
    review = *_optional(sa.Text, "reviewed"), *_optional(sa.Integer, "review")
    _record_table("findings", *verdict, *_required(sa.Integer, "revision", "looks", *boxes, "picture_bytes"), *review)
    waiting = "reviewed IS NULL AND picture_bytes > 0 AND NOT superseded"
    _index("findings", "queue", "status", "confidence", "answer", where=waiting)
    _index("findings", "pictured", "reviewed", "n", "picture_bytes", where="picture_bytes > 0")
    _index("findings", "review", "review", "answer", "reviewed", where="review IS NOT NULL")
    _record_table("coverage")
    counted = *_required(sa.Text, "status"), *_required(sa.Integer, "count")
    op.create_table("view_counts", *_number("stretch"), *_key("answer"), *counted, sqlite_with_rowid=False)
    answers = *_required(sa.Text, "answer"), *_optional(sa.Text, "reviewed")
    op.create_table("single_views", *_key("id"), *_required(sa.Integer, "stretch", index=True), *answers)
    op.create_table("finding_views", *_key("finding_id", "view_id"), sqlite_with_rowid=False)
    _index("finding_views", "view_id", "view_id")
    blobs = *_optional(sa.LargeBinary, "damage_map"), *_required(sa.LargeBinary, "jpeg")
    op.create_table("pictures", *_number("finding"), *blobs)
    names = ("stretches", "views", "views_sq", "damaged", "damaged_sq", "products")
    sums = (f"{way}_{name}" for way in ("raw", "reviewed") for name in names)
    key = *_key("label", "kind"), *_number("day", "block", "square"), *_key("node", "model")
    tallied = _required(sa.Integer, *sums, "unusable", "checked", "findings")
    op.create_table("tallies", *key, *tallied, sqlite_with_rowid=False)


def _estate() -> None:
    review = *_required(sa.Integer, "time_ms"), *_required(sa.Text, "before")
    op.create_table("reviews", *_number("n"), *review, sqlite_autoincrement=True)
    outline = _optional(sa.LargeBinary, "outline")
    op.create_table("blocks", *_number("id"), *_required(sa.Text, "name", unique=True), *outline)
    where = *_required(sa.Integer, "day"), *_optional(sa.Integer, "block")
    op.create_table("events", *_number("id"), *where, *_required(sa.Text, "kind", "note"))
    op.create_table("thresholds", *_key("label"), *_required(sa.Float, "percent"), *_required(sa.Integer, "min_count"))
    op.create_table(
        "alerts",
        *_key("id"),
        *_required(sa.Text, "label"),
        *_required(sa.Float, "percent"),
        *_required(sa.Integer, "block", "damaged", "views", "raised_ms"),
        *_optional(sa.Integer, "acknowledged_ms"),
        *_optional(sa.Integer, "ended_ms", index=True),
    )


def _link() -> None:
    seen = _required(sa.Integer, "first_seen_ms", "last_seen_ms")
    op.create_table("nodes", *_key("node", "camera"), *seen, *_optional(sa.Text, "status"))
    about = *_required(sa.Text, "model", "name", "labels"), *_required(sa.Integer, "size", "added_ms")
    op.create_table("bundles", *_key("sha256"), *about)
    order = *_required(sa.Text, "id", "sha256", "state"), *_required(sa.Integer, "received", "ordered_ms")
    op.create_table("orders", *_key("node", "camera"), *order, *_optional(sa.Text, "reason"))
    op.create_table("recordings", *_key("id"), *_required(sa.Text, "analysis"))
    op.create_table("clock_offsets", *_key("node", "boot"), *_required(sa.Float, "offset_ms"))
    op.create_table("receipts", *_key("node", "outbox"), *_required(sa.Integer, "receipt"))
