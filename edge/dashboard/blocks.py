"""The estate's blocks, and putting records that have no position into them."""

import re
from dataclasses import dataclass
from datetime import date, datetime
from itertools import count
from typing import Any

import shapely
import sqlalchemy as sa

from edge.dashboard.arrivals import RECORD_TABLES
from edge.dashboard.database import ask
from edge.dashboard.estate import Day, Form, MissingError, Name, RequestError
from edge.dashboard.figures.scope import Scope
from edge.dashboard.filing import NO_BLOCK, NO_SQUARE, Filing, look_swapped
from edge.dashboard.outlines import Outlines
from edge.dashboard.store import Store
from edge.dashboard.tallies import recounting
from engine.images.folders import in_natural_order

SHOWN_TO_DEGREES = 2e-6  # about 0.2 m
SAME_GROUND = 0.9  # of two outlines' joint area, the share that lies in both
MOST_PASSES, MOST_STRETCHES_READ = 200, 20_000


@dataclass(frozen=True)
class Imported:
    added: int
    changed: int
    removed: int
    passed_over: int
    joined: int  # shapes that became part of a block, because they bore its name


@dataclass(frozen=True)
class Pass:
    """What one run of a node saw of one row on one day, with no position."""

    node: str
    run: str
    row: str | None
    day: date
    began: datetime
    source: str
    kind: str
    views: int
    block_name: str | None


class Assignment(Form):
    node: str
    run: str
    row: str | None = None
    day: Day
    block_name: Name | None = None  # a new name makes a block with no outline; none takes the assignment back


def import_outlines(store: Store, outlines: Outlines, replaces: bool) -> Imported:
    """A block is known by its name. One that loses its outline keeps its events and assigned records."""
    with store.reading() as connection:
        sql = "SELECT DISTINCT square FROM tallies WHERE label = '' AND square LIMIT 10000"
        squares = list(ask(connection, sql).scalars())
    if squares and look_swapped([*outlines.by_name.values(), *outlines.unnamed], squares):
        raise RequestError(
            "latitude and longitude look swapped: the patrols lie in these outlines only the other way round"
        )
    with store.rearranging() as connection:
        before = set(store.filing.outlines)
        by_name = outlines.by_name | _numbered(outlines, store.filing)
        if replaces:
            ask(connection, "UPDATE blocks SET outline = NULL")
        ids = _blocks_named(connection, list(by_name))
        rows = [(outline.wkb, id) for id, outline in zip(ids, by_name.values(), strict=True)]
        connection.exec_driver_sql("UPDATE blocks SET outline = ? WHERE id = ?", rows)
        _drop_unused(connection)
    store.refile_some()
    changed = len(before.intersection(ids))
    removed = (len(before) - changed) * replaces
    return Imported(len(ids) - changed, changed, removed, outlines.passed_over, outlines.joined)


def remove_outline(store: Store, block: int) -> None:
    with store.rearranging() as connection:
        if not ask(connection, "UPDATE blocks SET outline = NULL WHERE id = :id", id=block).rowcount:
            raise MissingError(f"there is no block {block}")
        _drop_unused(connection)
    store.refile_some()


def named_blocks(filing: Filing) -> list[tuple[int, str]]:
    return sorted(filing.names.items(), key=lambda block: in_natural_order(block[1]))


def as_geojson(filing: Filing) -> dict[str, Any]:
    features = []
    for id, name in named_blocks(filing):
        outline = filing.outlines.get(id)
        geometry = shapely.simplify(outline, SHOWN_TO_DEGREES).__geo_interface__ if outline else None
        features.append({"type": "Feature", "id": id, "geometry": geometry, "properties": {"name": name}})
    return {"type": "FeatureCollection", "features": features}


def unplaced_passes(connection: sa.Connection, filing: Filing, scope: Scope) -> list[Pass]:
    """The newest, and of those the ones that have no block yet first."""
    sql = f"""SELECT node, run, row, day, min(time_ms), source, kind, block,
            sum((SELECT sum(count) FROM view_counts WHERE stretch = n))
        FROM (
            SELECT * FROM coverage INDEXED BY ix_coverage_square
            WHERE square = {NO_SQUARE} AND NOT superseded AND {scope.of_records}
            ORDER BY day DESC LIMIT {MOST_STRETCHES_READ}
        ) GROUP BY node, run, row, day, block ORDER BY block != {NO_BLOCK}, min(time_ms) DESC LIMIT {MOST_PASSES}"""
    return [
        Pass(
            *(node, run, row, date.fromordinal(day), filing.estate.time_at(began_ms)),
            *(source, kind, views or 0, filing.name_of(block)),
        )
        for node, run, row, day, began_ms, source, kind, block, views in scope.ask(connection, sql).all()
    ]


def assign(store: Store, assignment: Assignment) -> None:
    given = vars(assignment) | {"day": assignment.day.toordinal()}
    chosen = f"square = {NO_SQUARE} AND day = :day AND node = :node AND run = :run AND row IS :row"
    with store.rearranging(moves_records=False) as connection:
        numbers = {
            part: ask(connection, f"SELECT n FROM {table} WHERE {chosen}", **given).scalars().all()
            for part, table in RECORD_TABLES.items()
        }
        if not any(numbers.values()):
            raise MissingError("no records without a position match that node, run, row and day")
        (block,) = _blocks_named(connection, [assignment.block_name]) if assignment.block_name else (NO_BLOCK,)
        with recounting(connection, **numbers):
            for table in RECORD_TABLES.values():
                ask(connection, f"UPDATE {table} SET block = :block WHERE {chosen}", block=block, **given)
        _drop_unused(connection)


def _numbered(outlines: Outlines, filing: Filing) -> dict[str, shapely.Geometry]:
    """A shape with no name is known by its ground: it is the unnamed block that lies there, or else a new one."""
    in_file = {name.casefold() for name in outlines.by_name}
    taken = in_file | {name.casefold() for name in filing.names.values()}
    free = (f"Unnamed {number}" for number in count(1) if f"unnamed {number}" not in taken)
    earlier = [
        (name, outline)
        for id, outline in filing.outlines.items()
        if re.fullmatch(r"Unnamed \d+", name := filing.names[id]) and name.casefold() not in in_file
    ]
    tree = shapely.STRtree([outline for _, outline in earlier])
    numbered: dict[str, shapely.Geometry] = {}
    for shape in outlines.unnamed:
        near = (earlier[at] for at in tree.query(shape.representative_point()))
        shares = {name: _share_in_both(shape, outline) for name, outline in near if name not in numbered}
        same = [name for name, share in shares.items() if share >= SAME_GROUND]
        numbered[max(same, key=shares.__getitem__) if same else next(free)] = shape
    return numbered


def _share_in_both(one: shapely.Geometry, other: shapely.Geometry) -> float:
    both = one.intersection(other).area
    return both / (one.area + other.area - both)


def _drop_unused(connection: sa.Connection) -> None:
    """A name with no outline, no events and no assigned records was a slip, or is of no more use."""
    assigned = (f"SELECT block FROM {table} WHERE square = {NO_SQUARE}" for table in RECORD_TABLES.values())
    used = " UNION ".join(("SELECT block FROM events WHERE block IS NOT NULL", *assigned))
    ask(connection, f"DELETE FROM blocks WHERE outline IS NULL AND id NOT IN ({used})")
    ask(connection, f"DELETE FROM alerts WHERE block > {NO_BLOCK} AND block NOT IN (SELECT id FROM blocks)")


def _blocks_named(connection: sa.Connection, names: list[str]) -> list[int]:
    """Their ids, in any letter case. Those that are new are added."""
    known = {name.casefold(): id for id, name in ask(connection, "SELECT id, name FROM blocks")}
    sql = "INSERT INTO blocks (name) VALUES (:name) RETURNING id"
    return [known.get(name.casefold()) or ask(connection, sql, name=name).scalar_one() for name in names]
