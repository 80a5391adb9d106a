"""The dashboard's tables. A change here needs a migration; a test holds the two together.

An `answer` is a disease's name, or else the status. `reviewed` is a person's answer, kept beside the model's.
"""

from typing import Any

from sqlalchemy import Boolean, Column, Float, Index, Integer, LargeBinary, MetaData, Table, Text, text

metadata = MetaData()

SUMS = ("stretches", "views", "views_sq", "damaged", "damaged_sq", "products")
TALLY_KEY = ("label", "kind", "day", "block", "square", "node", "model", "method")
AREAS = ("damaged_px", "viewed_px")
BOTH_WAYS = tuple(f"{way}_{name}" for way in ("raw", "reviewed") for name in SUMS)
TALLIED = (*AREAS, *BOTH_WAYS, "unusable", "checked", "findings")
AWAITS_REVIEW = "reviewed IS NULL AND picture_bytes > 0 AND NOT superseded"


def _record_table(name: str, *own: Any) -> Table:
    """Times are milliseconds since 1970, in UTC. `edge.dashboard.filing` explains day, square and block."""
    return Table(
        name,
        metadata,
        Column("n", Integer, primary_key=True),  # in order of arrival
        Column("id", Text, nullable=False, unique=True),
        Column("node", Text, nullable=False),
        Column("camera", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("model", Text, nullable=False),
        Column("method", Text, nullable=False),  # see `edge.dashboard.methods`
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
        Column("recording", Text),
        Column("analysis", Text),
        Column("superseded", Boolean, nullable=False),  # by a later analysis of its file, so it is not counted
        Column("day", Integer, nullable=False),
        Column("square", Integer, nullable=False),
        Column("block", Integer, nullable=False),
        Index(f"ix_{name}_recording", "recording", sqlite_where=text("recording IS NOT NULL")),
        Index(f"ix_{name}_square", "square", "day"),
        *own,
    )


# A sample of a healthy view is here too, under its stretch's id, because a review can make a finding of it.
findings = _record_table(
    "findings",
    Column("revision", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("label", Text),
    Column("answer", Text, nullable=False),
    Column("confidence", Float),
    Column("looks", Integer, nullable=False),
    Column("area_px", Integer),
    Column("track", Integer),
    Column("candidates", Text),  # JSON
    *(Column(f"{box}_{part}", Integer, nullable=False) for box in ("box", "crop") for part in ("x", "y", "w", "h")),
    Column("picture_bytes", Integer, nullable=False),
    Column("reviewed", Text),
    Column("review", Integer),
    Index("ix_findings_queue", "status", "confidence", "answer", sqlite_where=text(AWAITS_REVIEW)),
    Index("ix_findings_pictured", "reviewed", "n", "picture_bytes", sqlite_where=text("picture_bytes > 0")),
    Index("ix_findings_review", "review", "answer", "reviewed", sqlite_where=text("review IS NOT NULL")),
)
coverage = _record_table("coverage", *(Column(name, Integer) for name in AREAS))
view_counts = Table(
    "view_counts",
    metadata,
    Column("stretch", Integer, primary_key=True),
    Column("answer", Text, primary_key=True),
    Column("status", Text, nullable=False),
    Column("count", Integer, nullable=False),
    sqlite_with_rowid=False,
)
# Those among `view_counts` that a review can change: the damaged ones, and the samples.
single_views = Table(
    "single_views",
    metadata,
    Column("id", Text, primary_key=True),
    Column("stretch", Integer, nullable=False, index=True),
    Column("answer", Text, nullable=False),
    Column("reviewed", Text),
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
pictures = Table(
    "pictures",
    metadata,
    Column("finding", Integer, primary_key=True),
    Column("damage_map", LargeBinary),  # a square of bytes, row by row
    Column("jpeg", LargeBinary, nullable=False),
)
# What the pages read, so that their time does not grow with the views. `edge.dashboard.tallies` keeps it.
tallies = Table(
    "tallies",
    metadata,
    *(Column(name, Integer if name in ("day", "block", "square") else Text, primary_key=True) for name in TALLY_KEY),
    *(Column(name, Integer, nullable=False) for name in TALLIED),
    sqlite_with_rowid=False,
)
reviews = Table(
    "reviews",
    metadata,
    Column("n", Integer, primary_key=True),
    Column("time_ms", Integer, nullable=False),
    Column("before", Text, nullable=False),  # JSON: each finding's n, and its earlier `reviewed` and `review`
    sqlite_autoincrement=True,
)
blocks = Table(
    "blocks",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("outline", LargeBinary),  # WKB, in WGS 84
)
events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("day", Integer, nullable=False),
    Column("block", Integer),  # null for the whole estate
    Column("kind", Text, nullable=False),
    Column("note", Text, nullable=False),
)
thresholds = Table(
    "thresholds",
    metadata,
    Column("label", Text, primary_key=True),  # empty for all damage
    Column("percent", Float, nullable=False),
    Column("min_count", Integer, nullable=False),
    Column("confirmed", Boolean, nullable=False),
)
alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("block", Integer, nullable=False),
    Column("label", Text, nullable=False),
    Column("method", Text, nullable=False),
    Column("percent", Float, nullable=False),
    *(Column(name, Integer, nullable=False) for name in ("damaged", "views", "raised_ms")),
    Column("acknowledged_ms", Integer),
    Column("ended_ms", Integer, index=True),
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
# The files are in the state folder, under their checksums.
bundles = Table(
    "bundles",
    metadata,
    Column("sha256", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("model", "name", "labels")),
    *(Column(name, Integer, nullable=False) for name in ("size", "added_ms")),
)
# The bundle that each camera was last told to run, and how far it has got.
orders = Table(
    "orders",
    metadata,
    Column("node", Text, primary_key=True),
    Column("camera", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("id", "sha256", "state")),
    *(Column(name, Integer, nullable=False) for name in ("received", "ordered_ms")),
    Column("reason", Text),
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
# JSON: the dashboard's own `id`, the `estate`'s settings, and how far `refiling` has got.
notes = Table("notes", metadata, Column("name", Text, primary_key=True), Column("value", Text, nullable=False))
