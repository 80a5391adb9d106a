"""Damaged areas, and the break between records that were made by judging tiles and by detecting spots."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in ("findings", "coverage", "alerts"):
        op.add_column(table, sa.Column("method", sa.Text, nullable=False, server_default="tiles"))
    for table, names in (("findings", ("area_px", "track")), ("coverage", ("damaged_px", "viewed_px"))):
        for name in names:
            op.add_column(table, sa.Column(name, sa.Integer))
    op.add_column("findings", sa.Column("candidates", sa.Text))
    op.add_column("thresholds", sa.Column("confirmed", sa.Boolean, nullable=False, server_default=sa.false()))
    _tallies()


def _tallies() -> None:
    """SQLite cannot change a table's key in place."""
    key = ["label", "kind", "day", "block", "square", "node", "model"]
    names = ("stretches", "views", "views_sq", "damaged", "damaged_sq", "products")
    sums = [*(f"{way}_{name}" for way in ("raw", "reviewed") for name in names), "unusable", "checked", "findings"]
    numbers = ("day", "block", "square")
    op.rename_table("tallies", "earlier_tallies")
    op.create_table(
        "tallies",
        *(sa.Column(name, sa.Integer if name in numbers else sa.Text, primary_key=True) for name in (*key, "method")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("damaged_px", "viewed_px", *sums)),
        sqlite_with_rowid=False,
    )
    op.execute(f"INSERT INTO tallies SELECT {', '.join(key)}, 'tiles', 0, 0, {', '.join(sums)} FROM earlier_tallies")
    op.drop_table("earlier_tallies")
