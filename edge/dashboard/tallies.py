"""Sums of the records by day, place, node, model, method and disease, kept in step with every change to them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import add, sub
from typing import Any

import sqlalchemy as sa

from edge.dashboard.answers import ALL_DAMAGE, HEALTHY, IS_DAMAGE, NOT_DAMAGE, NOT_JUDGED, NOT_TEA, UNKNOWN, UNUSABLE
from edge.dashboard.database import ask
from edge.dashboard.schema import TALLIED, TALLY_KEY

PLACE = ", ".join(TALLY_KEY[1:])
ADD = f"""
INSERT INTO tallies ({", ".join(TALLY_KEY + TALLIED)}) VALUES ({", ".join("?" * len(TALLY_KEY + TALLIED))})
ON CONFLICT DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in TALLIED)}
"""
DROP_EMPTY = f"""
DELETE FROM tallies WHERE {" AND ".join(f"{name} = ?" for name in TALLY_KEY)} AND NOT ({" OR ".join(TALLIED)})
"""
# A view takes a reviewed disease at once. It is cleared only when every finding in it has been.
FOLLOW_REVIEWS = f"""
UPDATE single_views SET reviewed = (
    SELECT reviewed FROM finding_views CROSS JOIN findings ON findings.id = finding_id WHERE view_id = single_views.id
    ORDER BY CASE coalesce(reviewed, '') WHEN '{UNKNOWN}' THEN 1 WHEN '' THEN 2 WHEN '{HEALTHY}' THEN 3
        WHEN '{NOT_TEA}' THEN 4 WHEN '{UNUSABLE}' THEN 5 ELSE 0 END, review DESC
) WHERE stretch IN (SELECT value FROM json_each(:stretches))
"""

Changes = dict[tuple[Any, ...], list[int]]


@contextmanager
def recounting(
    connection: sa.Connection, stretches: Iterable[int] = (), findings: Iterable[int] = ()
) -> Iterator[None]:
    """Around any change to these records, given by their `n`. They need not exist yet."""
    stretches, findings = list(stretches), list(findings)
    changes: Changes = defaultdict(lambda: [0] * len(TALLIED))
    for key, sums in _contributions(connection, stretches, findings):
        changes[key] = list(map(sub, changes[key], sums))
    earlier = list(changes)
    yield
    ask(connection, FOLLOW_REVIEWS, stretches=stretches)
    for key, sums in _contributions(connection, stretches, findings):
        changes[key] = list(map(add, changes[key], sums))
    if rows := [(*key, *sums) for key, sums in changes.items() if any(sums)]:
        connection.exec_driver_sql(ADD, rows)
    if rows and earlier:
        connection.exec_driver_sql(DROP_EMPTY, earlier)


def stretches_of(connection: sa.Connection, finding_ids: Sequence[str]) -> list[int]:
    sql = """SELECT DISTINCT stretch FROM finding_views CROSS JOIN single_views ON id = view_id
        WHERE finding_id IN (SELECT value FROM json_each(:ids))"""
    return list(ask(connection, sql, ids=list(finding_ids)).scalars())


def _contributions(
    connection: sa.Connection, stretches: list[int], findings: list[int]
) -> Iterator[tuple[tuple[Any, ...], Sequence[int]]]:
    counted = "n IN (SELECT value FROM json_each(:chosen)) AND NOT superseded"
    if findings:
        sql = f"SELECT coalesce(reviewed, answer), count(*), {PLACE} FROM findings WHERE {counted} AND {IS_DAMAGE}"
        for answer, count, *place in ask(connection, f"{sql} GROUP BY 1, {PLACE}", chosen=findings).all():
            for label in (ALL_DAMAGE, answer):
                yield (label, *place), (*(0,) * (len(TALLIED) - 1), count)
    if not stretches:
        return
    of_chosen = "stretch IN (SELECT value FROM json_each(:chosen))"
    counts: dict[int, dict[str, int]] = defaultdict(dict)
    sql = f"SELECT stretch, answer, count FROM view_counts WHERE {of_chosen}"
    for stretch, answer, count in ask(connection, sql, chosen=stretches).all():
        counts[stretch][answer] = count
    reviews: dict[int, list[tuple[str, str]]] = defaultdict(list)
    sql = f"SELECT stretch, answer, reviewed FROM single_views WHERE {of_chosen} AND reviewed IS NOT NULL"
    for stretch, answer, reviewed in ask(connection, sql, chosen=stretches).all():
        reviews[stretch].append((answer, reviewed))
    sql = f"SELECT n, damaged_px, viewed_px, {PLACE} FROM coverage WHERE {counted}"
    for stretch, damaged_px, viewed_px, *place in ask(connection, sql, chosen=stretches).all():
        areas = (min(damaged_px, viewed_px), viewed_px) if viewed_px and damaged_px is not None else (0, 0)
        for label, sums in _stretch_sums(counts[stretch], reviews.get(stretch, ())):
            yield (label, *place), (*(areas if label == ALL_DAMAGE else (0, 0)), *sums)


def _stretch_sums(raw: dict[str, int], reviews: Sequence[tuple[str, str]]) -> Iterator[tuple[str, Sequence[int]]]:
    """A disease's row has only its own damage. The views that it is a share of are in the row for all damage."""
    reviewed, checked = dict(raw), dict.fromkeys(raw, 0)
    for answer, verdict in reviews:
        if checked.get(answer, 0) < raw.get(answer, 0):  # a node's list of views may disagree with its counts
            checked[answer] += 1
            reviewed[answer] -= 1
            reviewed[verdict] = reviewed.get(verdict, 0) + 1
    before = _judged(raw)
    after = _judged(reviewed) if reviews else before
    unusable, checked_damage = reviewed.get(UNUSABLE, 0), _judged(checked)[1] if reviews else 0
    yield ALL_DAMAGE, (*_view_sums(*before), *_view_sums(*after), unusable, checked_damage, 0)
    for label in reviewed:
        if label not in NOT_DAMAGE:
            ways = *_damage_sums(before[0], raw.get(label, 0)), *_damage_sums(after[0], reviewed[label])
            yield label, (*ways, 0, checked.get(label, 0), 0)


def _judged(counts: Mapping[str, int]) -> tuple[int, int]:
    """The views that were healthy or damaged, and the damaged ones."""
    views = sum(count for answer, count in counts.items() if answer not in NOT_JUDGED)
    return views, views - counts.get(HEALTHY, 0)


def _view_sums(views: int, damaged: int) -> tuple[int, ...]:
    return int(views > 0), views, views * views, damaged, damaged * damaged, views * damaged


def _damage_sums(views: int, damaged: int) -> tuple[int, ...]:
    return 0, 0, 0, damaged, damaged * damaged, views * damaged
