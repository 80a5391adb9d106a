"""The block table: each block's incidence over the estate's period, beside the period before."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal, get_args

import sqlalchemy as sa

from edge.dashboard.answers import ALL_DAMAGE
from edge.dashboard.figures.incidence import Change, Share, change_between
from edge.dashboard.figures.scope import NOTHING, Figure, Kind, Scope, added, figure_of, labels_seen
from edge.dashboard.filing import NO_BLOCK, NO_SQUARE, Filing, look_swapped
from edge.dashboard.methods import Method
from engine.images.folders import in_natural_order

Order = Literal["incidence", "change"]

REMEMBERED = timedelta(days=180)  # a block without an outline is listed for this long after its last visit


@dataclass(frozen=True)
class BlockRow:
    block: int
    name: str
    now: Figure
    before: Figure
    change: Change | None  # only where it was seen in both periods, by one method
    diseases: dict[str, int]  # damaged views by name, the most first
    last_visit: date | None


@dataclass(frozen=True)
class Ranking:
    since: date
    until: date
    kind: Kind
    label: str
    is_grid: bool
    estate: Figure
    blocks: list[BlockRow]
    last_visit: date | None
    kept_apart: dict[Kind, Share]  # what fixed cameras and uploads saw in these days
    views_outside: int
    views_unplaced: int
    outlines_look_swapped: bool


def period_ending(filing: Filing, until: date | None, kind: Kind = "patrol", label: str = ALL_DAMAGE) -> Scope:
    until = until or filing.estate.today()
    return Scope(until - timedelta(days=filing.estate.period_days - 1), until, label, kind)


def block_figures(connection: sa.Connection, filing: Filing, scope: Scope) -> dict[int | None, Figure]:
    """For each block that has records, and under None for them all."""
    everything = scope.of_all_damage.sums_by(connection, "block")
    own = scope.sums_by(connection, "block") if scope.label else everything
    everything, own = (sums | {None: added(sums.values())} for sums in (everything, own))
    return {
        block: figure_of(sums, own.get(block, NOTHING), filing.estate.min_views) for block, sums in everything.items()
    }


def rank_blocks(connection: sa.Connection, filing: Filing, scope: Scope, order: Order = "incidence") -> Ranking:
    assert scope.kind
    length = scope.until - scope.since + timedelta(days=1)
    now = block_figures(connection, filing, scope)
    before = block_figures(connection, filing, replace(scope, since=scope.since - length, until=scope.until - length))
    remembered = replace(scope.of_all_damage, since=min(scope.since, scope.until - REMEMBERED))
    sql = f"SELECT block, max(day) FROM tallies WHERE {remembered.of_tallies} GROUP BY 1"
    visits = {block: date.fromordinal(day) for block, day in remembered.ask(connection, sql).all()}
    diseases, unvisited, rows = _diseases(connection, scope), figure_of(NOTHING, NOTHING, 1), []
    for block in (visits.keys() | (filing.outlines if scope.kind == "patrol" else set())) - {NO_BLOCK}:
        late, early = now.get(block, unvisited), before.get(block, unvisited)
        change = None
        if early.reviewed and late.reviewed and early.seen == late.seen == "seen" and early.method == late.method:
            change = change_between(early.reviewed, late.reviewed)
        if name := filing.name_of(block):  # it has none if it was removed, and its records have yet to move
            seen = diseases.get((block, late.method), {})
            rows.append(BlockRow(block, name, late, early, change, seen, visits.get(block)))
    rows.sort(key=lambda row: (_rank(row, order, now[None].method), in_natural_order(row.name)))
    strays = replace(scope.of_all_damage, block=NO_BLOCK)
    sql = f"SELECT square, sum(reviewed_views + unusable) FROM tallies WHERE {strays.of_tallies} GROUP BY 1"
    outside: dict[int, int] = dict(strays.ask(connection, sql).all())
    unplaced, ever = outside.pop(NO_SQUARE, 0), replace(scope.of_all_damage, since=date.min)
    last_day = ever.ask(connection, f"SELECT max(day) FROM tallies WHERE {ever.of_tallies}").scalar()
    kinds = [kind for kind in get_args(Kind) if kind not in (scope.kind, "patrol")]
    others = {kind: block_figures(connection, filing, replace(scope, kind=kind))[None] for kind in kinds}
    return Ranking(
        *(scope.since, scope.until, scope.kind, scope.label, not filing.outlines, now[None], rows),
        last_visit=last_day and date.fromordinal(last_day),
        kept_apart={kind: figure.reviewed for kind, figure in others.items() if figure.reviewed},
        views_outside=sum(outside.values()),
        views_unplaced=unplaced,
        outlines_look_swapped=bool(outside) and look_swapped(list(filing.outlines.values()), list(outside)),
    )


def block_choices(connection: sa.Connection, filing: Filing) -> list[tuple[int, str]]:
    """Ids and names: of the named blocks, and while there are no outlines of the squares that were lately visited."""
    found = list(filing.names)
    if not filing.outlines:
        lately = Scope(filing.estate.today() - REMEMBERED)
        found += lately.ask(
            connection, f"SELECT DISTINCT block FROM tallies WHERE {lately.of_tallies} AND block < 0"
        ).scalars()
    return sorted(((block, filing.name_of(block) or "") for block in found), key=lambda pair: in_natural_order(pair[1]))


def _diseases(connection: sa.Connection, scope: Scope) -> dict[tuple[int, Method | None], dict[str, int]]:
    sql = f"""SELECT block, method, label, sum(reviewed_damaged) FROM tallies
        WHERE label IN (SELECT value FROM json_each(:labels)) AND {scope.of_records} AND reviewed_damaged > 0
        GROUP BY 1, 2, 3 ORDER BY 4 DESC, 3"""
    found: dict[tuple[int, Method | None], dict[str, int]] = {}
    for block, method, label, views in scope.ask(connection, sql, labels=labels_seen(connection)).all():
        found.setdefault((block, method), {})[label] = views
    return found


def _rank(row: BlockRow, order: Order, newest: Method | None) -> tuple[float, ...]:
    """A poorly seen block with damage takes its place by the least that its incidence is likely to be."""
    share, is_seen = row.now.reviewed, row.now.seen == "seen"
    if not share or not (is_seen or share.damaged):
        return 1, row.now.seen == "unvisited"
    by_change = (not row.change, -row.change.difference if row.change else 0) if order == "change" else ()
    return 0, row.now.method != newest, *by_change, -(share.incidence if is_seen else share.low)
