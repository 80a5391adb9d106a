"""What the map shows. Records have their own places where few enough are in view, and else their squares'."""

from dataclasses import dataclass, replace

import sqlalchemy as sa

from edge.dashboard.figures.listing import IS_WANTED
from edge.dashboard.figures.ranking import block_figures
from edge.dashboard.figures.scope import Figure, Scope
from edge.dashboard.filing import NO_BLOCK, Bounds, Filing, square_at, square_bounds

MOST_SINGLY, MOST_FINDINGS, MOST_STRETCHES = 500, 8000, 5000
CELLS_ACROSS = 60


@dataclass(frozen=True)
class Square:
    square: int
    bounds: Bounds
    stretches: int  # of patrols
    findings: int


@dataclass(frozen=True)
class Spot:
    """The newest of `count` findings that lie close together."""

    id: str
    lat: float
    lon: float
    answer: str
    kind: str
    count: int


@dataclass(frozen=True)
class Ground:
    blocks: dict[int, Figure]  # of patrols, for those that were visited
    grid: dict[int, tuple[str, Bounds]]  # the name and extent of those that are squares
    squares: list[Square]
    findings: list[Spot] | None
    track: list[tuple[float, float]] | None  # each stretch's latitude and longitude


def ground_in(connection: sa.Connection, filing: Filing, scope: Scope, view: Bounds) -> Ground:
    patrols = replace(scope, kind="patrol")
    first, last = (square_at(min(max(view[side], -90), 90), lon) for side, lon in ((1, -180), (3, 180)))
    sql = f"SELECT square, sum({{}}) FROM tallies WHERE {{}} AND square BETWEEN {first} AND {last} GROUP BY 1"
    covered = patrols.of_all_damage.ask(connection, sql.format("max(raw_stretches, unusable > 0)", patrols.of_tallies))
    stretches: dict[int, int] = dict(covered.all())
    found: dict[int, int] = dict(scope.ask(connection, sql.format("findings", scope.of_tallies)).all())
    squares = [
        Square(square, bounds, stretches.get(square, 0), found.get(square, 0))
        for square in sorted(stretches.keys() | found.keys())
        if _overlap(bounds := square_bounds(square), view)
    ]
    findings = track = None
    in_view = [square.square for square in squares]
    if (count := sum(square.findings for square in squares)) <= MOST_FINDINGS:
        findings = _spots(connection, replace(scope, squares=in_view), squares, are_single=count <= MOST_SINGLY)
    if sum(square.stretches for square in squares) <= MOST_STRETCHES:
        near = replace(patrols.of_all_damage, squares=in_view)
        sql = f"SELECT DISTINCT round(lat, 5), round(lon, 5) FROM {near.records_in('coverage')}"
        track = [(lat, lon) for lat, lon in near.ask(connection, f"{sql} LIMIT {2 * MOST_STRETCHES}").all()]
    blocks = {block: figure for block, figure in block_figures(connection, filing, patrols).items() if block}
    grid = {block: (filing.name_of(block) or "", square_bounds(-block)) for block in blocks if block < NO_BLOCK}
    return Ground(blocks, grid, squares, findings, track)


def _spots(connection: sa.Connection, scope: Scope, squares: list[Square], are_single: bool) -> list[Spot]:
    sides = [[square.bounds[side] for square in squares for side in sides] or [0] for sides in ((0, 2), (1, 3))]
    cell = max(max(edges) - min(edges) for edges in sides) / CELLS_ACROSS
    sql = f"""SELECT id, lat, lon, coalesce(reviewed, answer), kind, count(*), max(time_ms)
        FROM {scope.records_in("findings", "findings > 0")} AND {IS_WANTED}
        GROUP BY {"n" if are_single else "CAST(lat / :cell AS INTEGER), CAST(lon / :cell AS INTEGER)"}"""
    return [Spot(*row[:-1]) for row in scope.ask(connection, sql, cell=cell).all()]


def _overlap(one: Bounds, other: Bounds) -> bool:
    return one[0] <= other[2] and other[0] <= one[2] and one[1] <= other[3] and other[1] <= one[3]
