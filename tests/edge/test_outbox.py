import json
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest

from edge import clock as clock_module
from edge.capture.frames import Moment
from edge.clock import Clock
from edge.delivery import keeper as keeper_module
from edge.delivery.keeper import Keeper
from edge.delivery.outbox import Outbox
from edge.messages import Composer, Record
from edge.settings import Settings
from edge.state import StateError
from tests.support.heavy_patrol import RARE, heavy_patrol
from tests.support.records import coverage, finding
from tests.support.system_parts import fill_disk, small_disk

EVERYTHING = 10**6, 10**9
PICTURE = bytes(50_000)


def record(number, picture=PICTURE):
    return Record("finding", str(number), Moment("0", number), {}, picture)


def keeper_of(outbox, clock=None):
    return Keeper(outbox, Composer("model", clock=(clock := clock or Clock())), clock)


def test_the_quota_takes_what_is_stored_then_pictures_then_coverage_and_counts_the_loss(tmp_path):
    with closing(Outbox(tmp_path / "outbox", 1)) as outbox:
        outbox.add([finding(PICTURE) for _ in range(15)])
        outbox.answer(dict.fromkeys(outbox.waiting(*EVERYTHING), ("stored", None)), "office", 1)
        outbox.add([finding(PICTURE) for _ in range(15)])
        assert (outbox.backlog, outbox.note("pictures_dropped")) == (15, None)

        outbox.add([finding(PICTURE) for _ in range(85)])
        pictures = [bool(parcel.picture) for parcel in outbox.waiting(*EVERYTHING).values()]
        assert (len(pictures), outbox.note("records_dropped"), pictures) == (100, None, sorted(pictures))
        assert 0 < pictures.count(False) == outbox.note("pictures_dropped") < 100

        outbox.add([coverage() for _ in range(3000)])
    with closing(Outbox(tmp_path / "outbox", 1)) as outbox:
        topics = [parcel.topic for parcel in outbox.waiting(*EVERYTHING).values()]
        assert (topics.count("finding"), len(topics)) == (100, outbox.backlog)
        assert 0 < outbox.note("records_dropped") == 3100 - outbox.backlog


def test_a_heavy_patrol_out_of_reach_keeps_every_record_and_the_telling_pictures(tmp_path):
    """Eight hours and the default quota, both cut to a hundredth."""
    stretches = list(heavy_patrol(8 * 36, [bytes(20_000)]))
    with closing(Outbox(tmp_path / "outbox", Settings.model_fields["outbox_quota_mb"].default / 100)) as outbox:
        keeper = keeper_of(outbox)
        for records in stretches:
            keeper.keep(records)
        parcels = list(outbox.waiting(*EVERYTHING).values())
    assert (len(parcels), keeper.dropped()["records_dropped"]) == (sum(map(len, stretches)), 0)
    assert sum(bool(one.picture) for one in parcels if one.topic == "coverage") == 4
    findings = [json.loads(one.body) | {"kept": bool(one.picture)} for one in parcels if one.topic == "finding"]
    latest = {one["id"]: one for one in findings}
    assert not any(one["kept"] for one in findings if one is not latest[one["id"]])
    assert {one["kept"] for one in latest.values() if one["label"] == RARE} == {True}
    kept, lost = ([one["area_px"] for one in latest.values() if one["kept"] is is_kept] for is_kept in (True, False))
    assert sum(kept) / len(kept) > 1.5 * sum(lost) / len(lost)
    assert len({one["mono_ms"] for one in findings if one["kept"]}) == len(stretches)


def test_a_small_lesion_in_a_sound_row_outlasts_large_ones_in_a_bad_row(tmp_path):
    def lesion(at_s, area_px):
        fields = {"label": "leaf_rust", "confidence": 0.9, "area_px": area_px}
        return replace(record(at_s), moment=Moment("0", 0, None, at_s), fields=fields)

    with closing(Outbox(tmp_path / "outbox", 1)) as outbox:
        keeper_of(outbox).keep([*(lesion(at_s, 4000) for at_s in range(60)), lesion(600, 400)])
        assert [bool(one.picture) for one in outbox.waiting(*EVERYTHING).values()][-2:] == [False, True]


def test_records_that_the_dashboard_has_never_fill_the_disk(tmp_path):
    with small_disk(tmp_path / "disk", 8) as disk, closing(Outbox(disk / "outbox", 100)) as outbox:
        for receipt in range(300):
            outbox.add([finding(PICTURE)])
            outbox.answer(dict.fromkeys(outbox.waiting(*EVERYTHING), ("stored", None)), "office", receipt)
        assert (outbox.backlog, outbox.note("pictures_dropped")) == (0, None)


def test_a_trial_is_not_sent_on_to_another_dashboard(tmp_path):
    with closing(Outbox(tmp_path / "outbox", 10)) as outbox:
        outbox.meet("scratch", "a", 0)
        outbox.add([live := finding(), finding(recording="video")])
        outbox.answer(dict.fromkeys(outbox.waiting(*EVERYTHING), ("stored", None)), "scratch", 1)
        outbox.meet("office", "b", 0)
        assert [parcel.body for parcel in outbox.waiting(*EVERYTHING).values()] == [live.body]


def test_a_newer_format_is_refused_and_a_damaged_file_is_set_aside(tmp_path):
    with closing(sqlite3.connect(tmp_path / "outbox")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(StateError, match="newer release"):
        Outbox(tmp_path / "outbox", 10)
    (tmp_path / "outbox").write_bytes(b"rubbish" * 1000)
    with closing(Outbox(tmp_path / "outbox", 10)) as outbox:
        outbox.add([finding()])
    assert [path.read_bytes()[:7] for path in tmp_path.glob("damaged-*-outbox")] == [b"rubbish"]


def test_on_a_full_disk_records_wait_unpublished_and_give_up_their_pictures_first(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper_module, "HOLD_BYTES", 500_000)
    with small_disk(tmp_path / "disk", 4) as disk, closing(Outbox(disk / "outbox", 100)) as outbox:
        keeper, filler = keeper_of(outbox), fill_disk(disk)
        assert [kept for number in range(30) for kept in keeper.keep([record(number)])] == []
        assert (keeper.held, keeper.trouble) == (30, "database or disk is full")
        filler.unlink()
        kept = keeper.keep([], last_try=True)
        assert [one.message["id"] for one in kept] == list(map(str, range(30)))
        assert (outbox.backlog, keeper.trouble, keeper.dropped()["records_dropped"]) == (30, None, 0)
        assert outbox.note("pictures_dropped") == sum(not one.parcel.picture for one in kept) > 0


def test_a_clock_that_was_never_set_is_marked_and_corrected_by_a_later_run(tmp_path, monkeypatch):
    class In1970(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.fromtimestamp(time.monotonic(), zone)

    monkeypatch.setattr(clock_module, "datetime", In1970)
    with closing(Outbox(tmp_path / "outbox", 10)) as outbox:
        (kept,) = keeper_of(outbox).keep([record(0)])
        assert (kept.message["time"][:3], kept.message["clock_ok"]) == ("197", False)
        keeper = keeper_of(outbox, clock := Clock())
        clock.tell(datetime(2007, 5, 1, tzinfo=timezone.utc))
        assert (keeper.keep([]), outbox.backlog) == ([], 1)
        clock.tell(now := datetime(2031, 1, 2, tzinfo=timezone.utc))
        assert keeper.keep([]) == keeper.keep([]) == []
        assert [parcel.topic for parcel in outbox.waiting(*EVERYTHING).values()] == ["finding", "clock"]
        assert timedelta(0) <= clock.at(time.monotonic()) - now < timedelta(minutes=1)
