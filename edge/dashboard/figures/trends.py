"""Incidence week by week, with what happened meanwhile."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, timedelta

import sqlalchemy as sa

from edge.dashboard.answers import ALL_DAMAGE
from edge.dashboard.events import Event, events_in
from edge.dashboard.figures.scope import NOTHING, Figure, Scope, Sums, added, figure_of, first_days, labels_seen
from edge.dashboard.filing import Filing

FEWEST_WEEKS = 6


@dataclass(frozen=True)
class ModelChange:
    day: date
    models: list[str]  # that no earlier day's records were made with


@dataclass(frozen=True)
class Trend:
    block: int | None
    name: str | None
    time_zone: str
    weeks: list[date]  # their Mondays
    series: dict[str, list[Figure]]  # by disease, with all damage first
    model_changes: list[ModelChange]
    events: list[Event]
    method_change: date | None  # the first day of spots, if it is in these weeks and there are records of tiles


def weeks_ending(until: date, weeks: int) -> tuple[date, date]:
    return until - timedelta(days=until.weekday(), weeks=weeks - 1), until


def weekly_trend(connection: sa.Connection, filing: Filing, scope: Scope) -> Trend:
    """`scope` starts on a Monday. Weeks before the first record are left out."""
    filing.require(scope.block)
    labels = [ALL_DAMAGE, *([scope.label] if scope.label else labels_seen(connection))]
    weekly = {label: _by_week(replace(scope, label=label).sums_by(connection, "day")) for label in labels}
    everything, mondays = weekly[ALL_DAMAGE], range(scope.since.toordinal(), scope.until.toordinal() + 1, 7)
    first = min(*everything, mondays[-FEWEST_WEEKS:][0], mondays[-1])
    mondays = mondays[mondays.index(first) :]
    series = {
        label: [
            figure_of(everything.get(day, NOTHING), own.get(day, NOTHING), filing.estate.min_views) for day in mondays
        ]
        for label, own in weekly.items()
        if own or label in (ALL_DAMAGE, scope.label)
    }
    weeks = [date.fromordinal(monday) for monday in mondays]
    name = None if scope.block is None else filing.name_of(scope.block)
    events = events_in(connection, filing, weeks[0], weeks[-1] + timedelta(days=6), scope.block)
    began, models = first_days(connection, scope), _model_changes(connection, scope)
    method_change = began["spots"] if len(began) > 1 and began["spots"] >= weeks[0] else None
    return Trend(scope.block, name, filing.estate.time_zone, weeks, series, models, events, method_change)


def _by_week(daily: dict[int, Sums]) -> dict[int, Sums]:
    weeks = defaultdict(list)
    for day, sums in daily.items():
        weeks[day - date.fromordinal(day).weekday()].append(sums)
    return {monday: added(days) for monday, days in weeks.items()}


def _model_changes(connection: sa.Connection, scope: Scope) -> list[ModelChange]:
    """Nodes with different models may take turns, so a model is new only once. The first of all is no change."""
    ever = replace(scope.of_all_damage, since=date.min)
    sql = f"SELECT min(day), model FROM tallies WHERE {ever.of_tallies} GROUP BY model ORDER BY 1, 2"
    new: dict[date, list[str]] = defaultdict(list)
    for day, model in ever.ask(connection, sql).all():
        new[date.fromordinal(day)].append(model)
    return [ModelChange(day, models) for day, models in list(new.items())[1:] if day >= scope.since]
