"""The dashboard's tables. A change here needs a migration; a test holds the two together."""

from typing import Any

from sqlalchemy import Boolean, Column, Float, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()


def _record_columns() -> list[Column[Any]]:
    """Times are milliseconds since 1970, in UTC."""
    return [
        Column("n", Integer, primary_key=True),  # in order of arrival
        Column("id", Text, nullable=False, unique=True),
        Column("node", Text, nullable=False),
        Column("camera", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("model", Text, nullable=False),
        Column("time_ms", Integer, nullable=False, index=True),
        Column("clock_ok", Boolean, nullable=False),
        Column("received_ms", Integer, nullable=False),
        Column("lat", Float),
        Column("lon", Float),
        Column("accuracy_m", Float),
        Column("heading", Float),
        Column("row", Text),
        Column("source", Text, nullable=False),
        Column("frame", Integer, nullable=False),
        Column("run", Text, nullable=False),
        Column("boot", Text, index=True),
        Column("mono_ms", Float, nullable=False),
        Column("recording", Text, index=True),
        Column("analysis", Text),
        Column("superseded", Boolean, nullable=False),  # by a later analysis of its file, so it is not counted
    ]


findings = Table(
    "findings",
    metadata,
    *_record_columns(),
    Column("revision", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("label", Text),
    Column("confidence", Float),
    Column("looks", Integer, nullable=False),
    *(Column(f"{box}_{part}", Integer, nullable=False) for box in ("box", "crop") for part in ("x", "y", "w", "h")),
)
coverage = Table("coverage", metadata, *_record_columns())
view_counts = Table(
    "view_counts",
    metadata,
    Column("coverage_id", Text, nullable=False, index=True),
    Column("status", Text, nullable=False),
    Column("label", Text),
    Column("count", Integer, nullable=False),
)
# The diseased and unknown ones among `view_counts`, singly, so that a review can change them.
damaged_views = Table(
    "damaged_views",
    metadata,
    Column("id", Text, primary_key=True),
    Column("coverage_id", Text, nullable=False, index=True),
    Column("status", Text, nullable=False),
    Column("label", Text),
)
# Either side may arrive first, so these are not foreign keys.
finding_views = Table(
    "finding_views",
    metadata,
    Column("finding_id", Text, primary_key=True),
    Column("view_id", Text, primary_key=True),
    Index("ix_finding_views_view_id", "view_id"),
    sqlite_with_rowid=False,
)
# A finding's evidence, or a coverage record's sample of a healthy view.
pictures = Table(
    "pictures", metadata, Column("record_id", Text, primary_key=True), Column("jpeg", LargeBinary, nullable=False)
)
nodes = Table(
    "nodes",
    metadata,
    Column("node", Text, primary_key=True),
    Column("camera", Text, primary_key=True),
    Column("first_seen_ms", Integer, nullable=False),
    Column("last_seen_ms", Integer, nullable=False),
    Column("status", Text),  # the last status message, as JSON
)
recordings = Table(
    "recordings", metadata, Column("id", Text, primary_key=True), Column("analysis", Text, nullable=False)
)
clock_offsets = Table(
    "clock_offsets",
    metadata,
    Column("node", Text, primary_key=True),
    Column("boot", Text, primary_key=True),
    Column("offset_ms", Float, nullable=False),  # the true time less `mono_ms`
)
# Batches stored from each outbox. A backup holds a lower count, which tells a node what to send again.
receipts = Table(
    "receipts",
    metadata,
    Column("node", Text, primary_key=True),
    Column("outbox", Text, primary_key=True),
    Column("receipt", Integer, nullable=False),
)
identity = Table("identity", metadata, Column("id", Text, primary_key=True))
