"""Findings, coverage and the nodes that send them."""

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


def _record() -> list[sa.Column[Any]]:
    return [
        *_required(sa.Integer, "n", primary_key=True),
        *_required(sa.Text, "id", unique=True),
        *_required(sa.Text, "node", "camera", "kind", "model", "source", "run"),
        *_required(sa.Integer, "time_ms", index=True),
        *_required(sa.Integer, "received_ms", "frame"),
        *_required(sa.Boolean, "clock_ok", "superseded"),
        *_required(sa.Float, "mono_ms"),
        *_optional(sa.Float, "lat", "lon", "accuracy_m", "heading"),
        *_optional(sa.Text, "row", "analysis"),
        *_optional(sa.Text, "boot", "recording", index=True),
    ]


def _verdict() -> list[sa.Column[Any]]:
    return [*_required(sa.Text, "status"), *_optional(sa.Text, "label")]


def upgrade() -> None:
    boxes = (f"{box}_{part}" for box in ("box", "crop") for part in "xywh")
    numbers = [*_required(sa.Integer, "revision", "looks", *boxes), *_optional(sa.Float, "confidence")]
    op.create_table("findings", *_record(), *_verdict(), *numbers)
    op.create_table("coverage", *_record())
    op.create_table(
        "view_counts", *_required(sa.Text, "coverage_id", index=True), *_verdict(), *_required(sa.Integer, "count")
    )
    op.create_table("damaged_views", *_key("id"), *_required(sa.Text, "coverage_id", index=True), *_verdict())
    op.create_table("finding_views", *_key("finding_id", "view_id"), sqlite_with_rowid=False)
    op.create_index("ix_finding_views_view_id", "finding_views", ["view_id"])
    op.create_table("pictures", *_key("record_id"), *_required(sa.LargeBinary, "jpeg"))
    seen = _required(sa.Integer, "first_seen_ms", "last_seen_ms")
    op.create_table("nodes", *_key("node", "camera"), *seen, *_optional(sa.Text, "status"))
    op.create_table("recordings", *_key("id"), *_required(sa.Text, "analysis"))
    op.create_table("clock_offsets", *_key("node", "boot"), *_required(sa.Float, "offset_ms"))
    op.create_table("receipts", *_key("node", "outbox"), *_required(sa.Integer, "receipt"))
    op.bulk_insert(op.create_table("identity", *_key("id")), [{"id": uuid.uuid4().hex}])
