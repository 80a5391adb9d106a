"""People's answers on the evidence. The model's own are never changed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import sqlalchemy as sa
from pydantic import Field

from edge.clock import now_ms
from edge.dashboard.answers import HEALTHY, NOT_DAMAGE, UNKNOWN, WORDS, in_words
from edge.dashboard.database import ask
from edge.dashboard.estate import Form, MissingError, Name, RequestError
from edge.dashboard.figures.listing import Finding, findings_where
from edge.dashboard.figures.scope import Scope, labels_seen
from edge.dashboard.filing import Filing
from edge.dashboard.schema import AWAITS_REVIEW
from edge.dashboard.store import Store
from edge.dashboard.tallies import recounting, stretches_of
from engine.spelling import plain_name, split_named

MOST_AT_ONCE = 1000
# Each follows the queue's index, so the first few are found without a sort.
WAITING_ORDER = {
    "findings": (
        "status = 'unknown' AND :label IN ('', answer) ORDER BY confidence DESC",
        "status = 'diseased' AND :label IN ('', answer) ORDER BY confidence",
    ),
    "samples": (f"status = '{HEALTHY}' AND confidence IS NULL AND answer = '{HEALTHY}' ORDER BY n DESC",),
}

Pile = Literal["findings", "samples", "reviewed"]


class Verdict(Form):
    ids: Annotated[list[Name], Field(min_length=1, max_length=MOST_AT_ONCE)]
    answer: Name | None = None  # none confirms what each has now


@dataclass(frozen=True)
class Review:
    review: int  # to undo it by
    count: int
    answer: str | None


@dataclass(frozen=True)
class Queue:
    waiting: int
    samples_waiting: int
    reviewed: int
    agreed: int  # reviewed findings on which the model was right
    samples_reviewed: int
    missed: int  # reviewed samples that were damaged
    labels: list[str]
    findings: list[Finding]


def review(store: Store, verdict: Verdict) -> Review:
    with store.writing() as connection:
        sql = """SELECT n, reviewed, review, coalesce(reviewed, answer) FROM findings
            WHERE id IN (SELECT value FROM json_each(:ids))"""
        found = ask(connection, sql, ids=verdict.ids).all()
        if len(found) < len(set(verdict.ids)):
            raise MissingError("some of these findings are not stored here, so none was reviewed")
        answer = verdict.answer and _spelt_as_known(connection, verdict.answer)
        sql = "INSERT INTO reviews (time_ms, before) VALUES (:now, :before) RETURNING n"
        number = ask(connection, sql, now=now_ms(), before=[row[:3] for row in found]).scalar_one()
        _set(connection, [(row.n, answer or row[3], number) for row in found])
    return Review(number, len(found), answer)


def undo(store: Store, number: int) -> int:
    """Findings that have been reviewed again since are left as they are."""
    with store.writing() as connection:
        if not (before := ask(connection, "DELETE FROM reviews WHERE n = :n RETURNING before", n=number).scalar()):
            raise MissingError("there is no such review, or it is undone already")
        still = set(ask(connection, "SELECT n FROM findings WHERE review = :n", n=number).scalars())
        _set(connection, [row for row in json.loads(before) if row[0] in still])
    return len(still)


def known_diseases(connection: sa.Connection) -> list[str]:
    """Those seen on the estate, and then those that only a bundle knows."""
    in_bundles = ask(connection, "SELECT value FROM bundles, json_each(labels) ORDER BY 1").scalars()
    names = dict.fromkeys([*sorted(labels_seen(connection), key=lambda name: in_words(name).casefold()), *in_bundles])
    return [name for name in names if name not in (UNKNOWN, *NOT_DAMAGE)]


def review_queue(connection: sa.Connection, filing: Filing, scope: Scope, pile: Pile, limit: int) -> Queue:
    """The unknown come first, the likeliest damage first among them; then the named, the least sure first."""
    filing.require(scope.block)
    scope = scope.of_all_damage if pile == "samples" else scope
    waiting = f"findings INDEXED BY ix_findings_queue WHERE {AWAITS_REVIEW}"
    done = "findings INDEXED BY ix_findings_review WHERE review IS NOT NULL"
    in_block = None if scope.block is None else scope.records_in("findings")
    if pile == "reviewed":
        among = f"{in_block} AND review IS NOT NULL" if in_block else done
        choices = [f"{among} AND :label IN ('', reviewed) ORDER BY review DESC"]
    else:
        among = f"{in_block} AND {AWAITS_REVIEW}" if in_block else waiting
        choices = [f"{among} AND {choice}" for choice in WAITING_ORDER[pile]]
    findings: list[Finding] = []
    for choice in choices:
        sql = f"SELECT n FROM {choice} LIMIT :limit"
        findings += findings_where(connection, filing, scope, sql, limit=limit - len(findings))
    return Queue(*_progress(connection, waiting, done), known_diseases(connection), findings)


def _progress(connection: sa.Connection, waiting: str, done: str) -> tuple[int, int, int, int, int, int]:
    everything = ask(connection, f"SELECT count(*) FROM {waiting}").scalar_one()
    samples = ask(connection, f"SELECT count(*) FROM {waiting} AND status = '{HEALTHY}'").scalar_one()
    sql = f"""SELECT count(*), total(answer != '{HEALTHY}' AND reviewed = answer), total(answer = '{HEALTHY}'),
        total(answer = '{HEALTHY}' AND reviewed NOT IN {NOT_DAMAGE}) FROM {done}"""
    reviewed, agreed, sampled, missed = map(int, ask(connection, sql).one())
    return everything - samples, samples, reviewed - sampled, agreed, sampled, missed


def _spelt_as_known(connection: sa.Connection, typed: str) -> str:
    """`Leaf Rust` is the model's `leaf_rust`, and not a new disease."""
    known = {plain_name(name): name for name in (*known_diseases(connection), UNKNOWN, *NOT_DAMAGE)}
    known |= {plain_name(words): answer for answer, words in WORDS.items() if answer}
    if plain_name(typed) not in known and (split_named(typed) or not plain_name(typed)):
        raise RequestError(f"{typed} cannot be a disease's name, because training would not read it as one")
    return known.get(plain_name(typed), typed)


def _set(connection: sa.Connection, rows: Sequence[Sequence[object]]) -> None:
    """Each row has a finding's `n`, and its new `reviewed` and `review`."""
    numbers = [row[0] for row in rows]
    sql = "SELECT n, id FROM findings WHERE n IN (SELECT value FROM json_each(:numbers))"
    if ids := dict(ask(connection, sql, numbers=numbers).all()):
        with recounting(connection, stretches_of(connection, list(ids.values())), ids):
            sql = "UPDATE findings SET reviewed = ?, review = ? WHERE n = ?"
            connection.exec_driver_sql(sql, [(*row[1:], row[0]) for row in rows])
