"""Incidence, and everything that can change it."""

import json
import random
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from edge.dashboard import arrivals, review, store
from edge.dashboard.blocks import Assignment, assign, import_outlines
from edge.dashboard.database import ask, opened_database
from edge.dashboard.estate import Estate
from edge.dashboard.events import NewEvent, add_event, events_in
from edge.dashboard.figures import listing
from edge.dashboard.figures.incidence import Share, change_between, share_of
from edge.dashboard.figures.scope import Scope
from edge.dashboard.filing import square_at
from edge.dashboard.outlines import read_outlines
from edge.dashboard.store import Store
from edge.dashboard.tallies import recounting
from tests.support.office import blocks_named, days_ago, in_block, open_office, store_parcels, stretch
from tests.support.processes import wait_until
from tests.support.records import JPEG, by_tiles, clock, coverage, finding, id_of


def textbook_interval(views, damaged):
    """The linearised variance of a ratio between clusters, and the score interval by finding its roots."""
    views, damaged = np.array(views, float), np.array(damaged, float)
    share = damaged.sum() / views.sum()
    variance = np.var(damaged - share * views, ddof=1) / len(views) / views.mean() ** 2
    effective = min(views.sum(), share * (1 - share) / variance)

    def past_the_limit(true):
        return abs(share - true) / np.sqrt(true * (1 - true) / effective) - stats.norm.ppf(0.975)

    return share, optimize.brentq(past_the_limit, 1e-9, share), optimize.brentq(past_the_limit, share, 1 - 1e-9)


def test_incidence_and_its_interval_agree_with_an_independent_calculation(office):
    rng, patrol = random.Random(1), []
    for number in range(60):
        labels = rng.choices(["leaf_rust", None], k=rng.randint(3, 9) if number % 5 == 0 else rng.randint(0, 1))
        patrol.append((rng.randint(5, 30), labels))
    parcels = [one for healthy, labels in patrol for one in stretch(0, healthy, labels, unusable=2)]
    rng.shuffle(parcels)
    office.draw("A")
    office.add(*parcels[:70])
    office.add(*parcels[50:], *stretch(0, 0, ["leaf_rust"] * 9, kind="fixed"), *stretch(0, 1, [None], kind="upload"))
    views = [healthy + len(labels) for healthy, labels in patrol]
    for label, wanted in (("", ("leaf_rust", None)), ("leaf_rust", ("leaf_rust",)), ("unknown", (None,))):
        damaged = [sum(one in wanted for one in labels) for _, labels in patrol]
        week = [one for one in office.get("trend", label=label)["series"][label] if one["raw"]]
        for found in (office.blocks(label=label)["A"]["now"], *week):
            assert (found["raw"]["damaged"], found["raw"]["views"]) == (sum(damaged), sum(views))
            interval = [found["reviewed"][name] for name in ("incidence", "low", "high")]
            assert interval == pytest.approx(textbook_interval(views, damaged), abs=1e-9)
    assert {kind: share["damaged"] for kind, share in office.get("blocks")["kept_apart"].items()} == {
        "fixed": 9,
        "upload": 1,
    }


def test_the_interval_is_wilsons_for_single_views_and_covers_the_truth_for_patches():
    wilson = stats.binomtest(0, 40).proportion_ci(method="wilson")
    assert share_of(40, 40, 40, 0, 0, 0).high == pytest.approx(wilson.high)
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        damaged = rng.binomial(20, rng.beta(0.5, 4.5, 60))  # a tenth, in patches
        share = share_of(60, 1200, 60 * 400, *map(int, (damaged.sum(), damaged @ damaged, 20 * damaged.sum())))
        covered.append(share.low <= 0.1 <= share.high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_a_change_has_newcombes_interval():
    """His own first example, 56/70 less 48/80."""
    before, now = (
        Share(k, n, k / n, *stats.binomtest(k, n).proportion_ci(method="wilson")) for k, n in ((48, 80), (56, 70))
    )
    assert list(vars(change_between(before, now)).values()) == pytest.approx([0.2, 0.0524, 0.3339], abs=1e-4)


def test_blocks_are_ranked_and_none_is_called_healthy_unseen(office):
    office.draw("steady", "rising", "glimpsed", "dark", "left out", "clean")
    for days, steady, rising in ((0, 6, 4), (7, 6, 0)):
        for _ in range(10):
            office.add(*stretch(0, 14, [None] * steady, time=days_ago(days)))
            office.add(*stretch(1, 16, ["leaf_rust"] * rising, time=days_ago(days)))
    office.add(*stretch(2, 5), *stretch(3, 150, unusable=400), *stretch(5, 150), *stretch(9, 7), *stretch(None, 3))
    seen = [(name, row["now"]["seen"]) for name, row in office.blocks().items()]
    assert seen[:3] == [("steady", "seen"), ("rising", "seen"), ("clean", "seen")]
    assert seen[3:] == [("dark", "poorly seen"), ("glimpsed", "poorly seen"), ("left out", "unvisited")]
    by_change = office.get("blocks", order="change")
    assert [row["name"] for row in by_change["blocks"][:2]] == ["rising", "steady"]
    assert by_change["blocks"][0]["change"]["difference"] == pytest.approx(0.2)
    assert (by_change["views_outside"], by_change["views_unplaced"]) == (7, 3)


def test_weeks_follow_the_estates_zone_and_show_events_and_new_models(office):
    office.send("PATCH", "estate", time_zone="UTC")
    office.draw("A", "B")
    office.add(*stretch(0, 9, [None], time="2026-11-01T20:00:00Z"))  # a Sunday, but Monday in Assam
    office.add(*stretch(0, 10, time="2026-11-10T08:00:00Z", model="newer"))
    for block, kind in ((None, "plucked"), (1, "sprayed"), (2, "pruned")):
        office.send("POST", "events", day="2026-11-04", kind=kind, block=block)

    def visited():
        trend = office.get("trend", block=1, until="2026-11-15")
        return trend, [week for week, one in zip(trend["weeks"], trend["series"][""], strict=True) if one["raw"]]

    assert visited()[1] == ["2026-10-26", "2026-11-09"]
    assert office.send("PATCH", "estate", time_zone="asia/kolkata")["time_zone"] == "Asia/Kolkata"
    trend, weeks = visited()
    assert weeks == ["2026-11-02", "2026-11-09"]
    assert [event["kind"] for event in trend["events"]] == ["plucked", "sprayed"]
    assert trend["model_changes"] == [{"day": "2026-11-10", "models": ["newer"]}]


def test_models_that_take_turns_are_each_new_once(office):
    office.send("PATCH", "estate", time_zone="UTC")
    for day, model in enumerate("ababababcab", 1):
        office.add(*stretch(0, 9, time=f"2026-11-{day:02}T08:00:00Z", model=model, node=f"rover-{model}"))
    changes = [{"day": "2026-11-02", "models": ["b"]}, {"day": "2026-11-09", "models": ["c"]}]
    assert office.get("trend", until="2026-11-15")["model_changes"] == changes
    assert office.get("trend", until="2026-11-15", weeks=1)["model_changes"] == changes[1:]


def test_stored_records_fall_into_later_blocks_even_over_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "REFILED_AT_ONCE", 2)
    with opened_database(tmp_path, create=True) as engine:
        stored = Store(engine)
        store_parcels(stored, [one for _ in range(9) for one in stretch(1, 19, ["leaf_rust"])])
        with stored.reading() as connection:
            (square,) = set(ask(connection, "SELECT block FROM tallies").scalars())
        assert stored.filing.name_of(square) == "26.7515°N 94.2025°E"
        import_outlines(stored, read_outlines(json.dumps(blocks_named("A", "B")).encode()), False)
        assert stored.to_refile()
    with open_office(tmp_path) as office:
        wait_until(lambda: not office.get("estate")["to_refile"])
        assert {name: row["now"]["findings"] for name, row in office.blocks().items()} == {"B": 9, "A": 0}
        assert {one["block_name"] for one in office.get("findings")} == {"B"}


def test_records_with_no_position_are_listed_and_keep_the_block_that_they_are_given(office):
    office.add(*stretch(None, 9, [None], row="3"), *stretch(None, 5, row="4"))
    passes = {one["row"]: one for one in office.get("unplaced")}
    assert {row: one["views"] for row, one in passes.items()} == {"3": 10, "4": 5}
    chosen = {name: passes["3"][name] for name in ("node", "run", "row", "day")}
    office.send("POST", "unplaced", **chosen, block_name="Upper  field")
    office.draw("upper field")
    figure = office.blocks()["Upper field"]["now"]
    assert (figure["raw"]["views"], figure["findings"], office.get("blocks")["views_unplaced"]) == (10, 1, 5)
    office.send("POST", "unplaced", **chosen)
    assert office.get("blocks")["views_unplaced"] == 15
    office.send("DELETE", "outlines/1")
    assert office.get("outlines")["features"] == []


def assign_all(office, name, **query):
    for one in office.get("unplaced", **query):
        office.send("POST", "unplaced", **{key: one[key] for key in ("node", "run", "row", "day")}, block_name=name)


def views_in(office, name):
    return office.blocks()[name]["now"]["raw"]["views"], office.get("blocks")["views_unplaced"]


def test_late_records_follow_their_pass_until_it_is_taken_back(office):
    office.add(*stretch(None, 10))
    assign_all(office, "A")
    office.add(*stretch(None, 19, [None]))
    for other in ({"row": "13"}, {"run": "r2"}, {"node": "rover-2"}, {"time": days_ago(2)}):
        office.add(*stretch(None, 1, **other))
    assert views_in(office, "A") == (30, 4)
    assert [one["block_name"] for one in office.get("findings")] == ["A"]
    assign_all(office, None)
    office.add(*stretch(None, 6))
    assert (office.blocks(), office.get("blocks")["views_unplaced"]) == ({}, 40)


def test_a_late_record_follows_its_pass_once_its_time_is_put_right(office):
    office.add(*stretch(None, 10, time=(then := days_ago(2))))
    assign_all(office, "A")
    office.add(*stretch(None, 5, time="1970-01-01T00:00:05Z", clock_ok=False))
    office.add(clock(time=then))
    assert views_in(office, "A") == (15, 0)


def test_a_file_keeps_its_block_in_another_run_and_takes_no_other_file_along(office):
    office.add(*stretch(None, 10, recording="first", analysis="a"))
    assign_all(office, "A")
    again = {"run": "r2", "analysis": "b"}
    office.add(*stretch(None, 11, [None], recording="first", **again))
    office.add(*stretch(None, 3, recording="second", **again))
    assert views_in(office, "A") == (12, 3)
    assign_all(office, "B")
    office.add(*stretch(None, 5, recording="third", **again))
    assert views_in(office, "B") == (20, 0)


def test_the_map_filters_and_gives_squares_where_findings_are_many(office, monkeypatch):
    office.add(*stretch(0, 9, ["leaf_rust", None]), *stretch(1, 9, [None], node="rover-2"))
    office.add(*stretch(1, 9, ["leaf_rust"], time=days_ago(30)))

    def answers(**query):
        return sorted(one["answer"] for one in office.get("map", **query)["findings"])

    assert answers() == ["leaf_rust", "unknown", "unknown"]
    for spelling in ("leaf_rust", "Leaf rust"):
        assert answers(label=spelling, since=days_ago(40)[:10]) == ["leaf_rust"] * 2
    assert answers(node="rover-2") == answers(view="94.2021,26.7,94.3,26.8") == ["unknown"]
    assert office.get("map", node="rover-2")["track"] == [pytest.approx(list(in_block(1).values()))]
    monkeypatch.setattr("edge.dashboard.figures.ground.MOST_SINGLY", 2)
    assert [spot["count"] for spot in office.get("map")["findings"]] == [2, 1]
    monkeypatch.setattr("edge.dashboard.figures.ground.MOST_FINDINGS", 2)
    ground = office.get("map")
    assert (ground["findings"], [square["findings"] for square in ground["squares"]]) == (None, [2, 1])
    assert len(office.get("findings", square=ground["squares"][0]["square"])) == 2


def test_an_event_on_a_square_shows_in_the_block_that_is_drawn_over_it(tmp_path):
    with opened_database(tmp_path, create=True) as engine:
        kept, day = Store(engine), date(2027, 1, 2)
        add_event(kept, NewEvent(day=day, kind="sprayed", block=-square_at(**in_block(1))))
        import_outlines(kept, read_outlines(json.dumps(blocks_named("A", "B")).encode()), replaces=False)
        with kept.reading() as connection:
            assert [len(events_in(connection, kept.filing, day, day, block)) for block in (None, 1, 2)] == [0, 0, 1]


def test_a_busy_day_lists_the_same_findings_as_a_quiet_one(tmp_path, monkeypatch):
    parcels = [one for n in range(9) for one in stretch(n % 2, 5, ["leaf_rust", None], time=days_ago(n // 6))]
    parcels += stretch(0, 5, ["leaf_rust"], time="1970-01-01T00:00:00Z", clock_ok=False)
    asked = [(Scope(label=label), *page) for label in ("", "leaf_rust") for page in ((3, 0), (3, 4), (50, 0))]
    with opened_database(tmp_path, create=True) as engine:
        store_parcels(kept := Store(engine), parcels)
        with kept.reading() as connection:
            quiet = [listing.newest_findings(connection, kept.filing, *one) for one in asked]
            monkeypatch.setattr(listing, "BUSY_DAY", 0)
            assert [listing.newest_findings(connection, kept.filing, *one) for one in asked] == quiet
    assert list(map(len, quiet)) == [3, 3, 19, 3, 3, 10]


def test_the_walk_list_spans_a_badly_hit_block(office):
    office.draw("A")
    places = [in_block(0) | {"lon": 94.2 + (step + 1) / 1e4} for step in range(18)]
    office.add(*(one for place in places for one in stretch(0, 16, ["leaf_rust"] * 48, position=place)))
    lons = [one["lon"] for one in office.get("walk")["stops"][0]["findings"]]
    assert len(set(lons)) == 6
    assert max(lons) - min(lons) > 0.0015


def test_a_record_with_no_true_time_counts_on_the_day_that_it_came(office):
    office.add(*stretch(0, 9, [None], time="1970-01-01T00:00:20Z", clock_ok=False, mono_ms=20_000))
    assert office.get("blocks")["estate"]["findings"] == 1
    office.add(clock(time="2026-03-02T12:00:00Z", mono_ms=80_000))
    assert office.get("blocks")["estate"]["seen"] == "unvisited"
    assert office.get("blocks", until="2026-03-04")["estate"]["raw"]["views"] == 10


STEPS = ("arrive", "arrive", "arrive", "revise", "review", "review", "undo", "draw", "zone", "assign", "clock")


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_the_tallies_always_equal_a_fresh_count(tmp_path_factory, seed):
    rng, when = random.Random(seed), {"time": "2026-11-01T20:00:00Z"}
    origins = [{}, {"clock_ok": False}, *({"recording": "video", "analysis": way} for way in "ab")]
    waiting = [
        parcel
        for _ in range(10)
        for parcel in stretch(
            rng.choice([0, 1, None]), 4, rng.choices(["a", "b", None], k=2), sample=JPEG, **when, **rng.choice(origins)
        )
    ]
    waiting += by_tiles(stretch(0, 4, ["a", None], sample=JPEG, **when))
    waiting += [finding(views=["shared"], **when) for _ in "ab"]
    waiting.append(coverage(damaged=[{"id": "shared", "status": "diseased", "label": "leaf_rust"}], **when))
    rng.shuffle(waiting)
    with opened_database(tmp_path_factory.mktemp("office"), create=True) as engine:
        stored, reviews = Store(engine), []
        for step in ("arrive", "arrive", *rng.choices(STEPS, k=25)):
            with stored.reading() as connection:
                ids = ask(connection, "SELECT id FROM findings").scalars().all()
                unplaced = ask(connection, "SELECT node, run, row, day FROM coverage WHERE NOT square").first()
            if step == "arrive":
                store_parcels(stored, waiting[:5])
                waiting = waiting[4:]
            elif step == "revise" and ids:
                store_parcels(stored, [finding(id=rng.choice(ids), revision=rng.randint(1, 9), position=in_block(1))])
            elif step == "review" and ids:
                answer = rng.choice([None, "a", "new", "healthy", "not_tea", "unusable", "unknown"])
                reviews.append(review.review(stored, review.Verdict(ids=rng.choices(ids, k=4), answer=answer)).review)
            elif step == "undo" and reviews:
                review.undo(stored, reviews.pop(rng.randrange(len(reviews))))
            elif step == "draw":
                drawn = json.dumps(blocks_named(*rng.sample("ABC", 2))).encode()
                import_outlines(stored, read_outlines(drawn), replaces=True)
            elif step == "zone":
                stored.set_estate(Estate(time_zone=rng.choice(["UTC", "Asia/Tokyo"])))
                stored.refile_some()
            elif step == "assign" and unplaced:
                assign(
                    stored, Assignment(**unplaced._asdict() | {"day": date.fromordinal(unplaced.day)}, block_name="A")
                )
            elif step == "clock":
                store_parcels(stored, [clock(time="2026-11-05T00:00:00Z")])
        with stored.writing() as connection:
            kept = ask(connection, "SELECT * FROM tallies").all()
            for table in arrivals.RECORD_TABLES.values():  # out of the count, so that they can be counted from nothing
                ask(connection, f"UPDATE {table} SET superseded = superseded + 2")
            ask(connection, "DELETE FROM tallies")
            with recounting(connection, range(100), range(100)):
                for table in arrivals.RECORD_TABLES.values():
                    ask(connection, f"UPDATE {table} SET superseded = superseded - 2")
            assert kept == ask(connection, "SELECT * FROM tallies").all() != []


def test_a_finding_that_is_reviewed_before_its_views_arrive_still_changes_them(office):
    found, covered = stretch(0, 9, ["leaf_rust"])
    office.add(found)
    office.send("POST", "reviews", ids=[id_of(found)], answer="healthy")
    office.add(covered)
    figure = office.get("blocks")["estate"]
    assert (figure["raw"]["damaged"], figure["reviewed"]["damaged"]) == (1, 0)
