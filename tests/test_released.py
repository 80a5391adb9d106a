"""What the released versions stored opens whole. tests/fixtures/README.md says how it was made."""

import json
import lzma
import sqlite3
import tarfile
from contextlib import closing
from functools import cache

import cv2
import numpy as np
import pytest

from edge.clock import Clock
from edge.dashboard.alerts import open_alerts, update_alerts
from edge.dashboard.database import opened_database
from edge.dashboard.store import Store
from edge.delivery.courier import Courier
from edge.delivery.outbox import Outbox
from edge.link.keys import Keys
from engine import Diagnoser
from tests.support.close_ups import HEALTHY, close_up
from tests.support.office import open_office, stretch
from tests.support.processes import REPOSITORY, wait_until
from tests.support.records import by_tiles, finding

FIXTURES = REPOSITORY / "tests/fixtures"
ANSWERED = json.loads((FIXTURES / "dashboard.json").read_text())
BUNDLES = json.loads((FIXTURES / "bundles.json").read_text())
drawn = cache(close_up)


def unpacked(name, folder):
    folder.mkdir()
    with lzma.open(FIXTURES / f"{name}.tar.xz") as file, tarfile.open(fileobj=file) as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def rows_in(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def released_part(now, then):
    """Without the fields that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: released_part(now[name], part) for name, part in then.items()}
    if isinstance(then, list) and isinstance(now, list):
        return [released_part(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_names_its_own_close_ups_within_five_points_of_before(name):
    before = BUNDLES[name]["answers"]
    diseases = {one["label"] for one in before} - {HEALTHY, None}
    assert len(diseases) == (4 if name == "adapted.bundle" else 3)
    own = [one for one in before if one["drawn"] in diseases]
    with Diagnoser(FIXTURES / name) as diagnoser:
        now = [diagnoser.diagnose(drawn(one["drawn"], one["seed"])) for one in own]
    missed = [(one, new.status, new.label) for one, new in zip(own, now, strict=True) if new.label != one["drawn"]]
    missed_before = sum(one["label"] != one["drawn"] for one in own)
    assert len(missed) <= missed_before + 0.05 * len(own), missed


def test_a_dashboard_gives_the_answers_and_pictures_that_it_gave(tmp_path):
    state = unpacked("dashboard", tmp_path / "office")
    photos = dict(rows_in(state / "dashboard.sqlite", "SELECT id, jpeg FROM findings JOIN pictures ON finding = n"))
    with open_office(state) as office:
        for path in ANSWERED.keys() - {"alerts"}:  # which end as the days pass
            now = office.client.get(f"/api/{path}").raise_for_status().json()
            assert released_part(now, ANSWERED[path]) == ANSWERED[path], path
        assert len(photos) >= 6
        for id, jpeg in photos.items():
            assert office.client.get(f"/api/findings/{id}/photo.jpg").content == jpeg
            overlay = office.client.get(f"/api/findings/{id}/overlay.png").content
            assert cv2.imdecode(np.frombuffer(overlay, np.uint8), cv2.IMREAD_UNCHANGED).shape == (320, 320, 4)
        for page in ("/", "/walk", "/map", "/trends", "/review", "/photo", "/estate"):
            assert "Drawn estate" in office.client.get(page).raise_for_status().text
        assert "rover-1" in office.client.get("/nodes").text


def test_a_dashboards_alerts_stay_and_its_reviews_can_be_undone(tmp_path):
    state = unpacked("dashboard", tmp_path / "office")
    with opened_database(state) as engine, (store := Store(engine)).reading() as connection:
        alerts = [(alert.id, alert.state, alert.damaged) for alert in open_alerts(connection, store.filing)]
    assert alerts == [(alert["id"], alert["state"], alert["damaged"]) for alert in ANSWERED["alerts"]]
    assert [state for _, state, _ in alerts] == ["raised", "acknowledged"]
    path = next(path for path in ANSWERED if path.startswith("blocks"))
    assert ANSWERED[path]["estate"]["reviewed"] != ANSWERED[path]["estate"]["raw"]
    with open_office(state) as office:
        assert [office.send("DELETE", f"reviews/{number}") for number in (1, 2, 3)] == [{"count": 1}] * 3
        assert office.client.get(f"/api/{path}").json()["estate"]["reviewed"] == ANSWERED[path]["estate"]["raw"]


def test_a_dashboards_thresholds_raise_nothing_until_they_are_confirmed(tmp_path):
    with open_office(unpacked("dashboard", tmp_path / "office")) as office:

        def raised():
            update_alerts(office.store)
            return [one["block_name"] for one in office.get("alerts") if one["method"] == "spots"]

        office.add(*stretch(0, 4, [None] * 8), *by_tiles(stretch(2, 4, [None] * 8)))
        assert raised() == []
        assert "2 thresholds raise no new alert" in office.client.get("/").text
        assert office.get("trend")["method_change"] == str(office.store.estate.today())
        office.send("PUT", "thresholds", percent=60, min_count=1)
        assert [one["confirmed"] for one in office.get("thresholds")] == [True, False]
        assert raised() == ["North"]
        assert "Unvisited" not in [one["block_name"] for one in office.get("alerts")]


def test_an_outboxs_pictures_give_way_before_its_records_do(tmp_path):
    with closing(Outbox(unpacked("outbox", tmp_path / "node") / "outbox.sqlite", 0.1)) as outbox:
        backlog = outbox.backlog
        outbox.add([finding(None)])
        assert (outbox.backlog, outbox.note("pictures_dropped")) == (backlog + 1, 3)


def test_an_outbox_keeps_its_notes_and_its_records_are_delivered(tmp_path):
    path = unpacked("outbox", tmp_path / "node") / "outbox.sqlite"
    notes = {name: json.loads(value) for name, value in rows_in(path, "SELECT * FROM notes")}
    records = rows_in(path, "SELECT topic, body, jpeg FROM records LEFT JOIN pictures USING (n) ORDER BY n")
    photos = {json.loads(body)["id"]: jpeg for topic, body, jpeg in records if topic == "finding"}
    counts = [one for topic, body, _ in records if topic == "coverage" for one in json.loads(body)["views"]]
    assert (len(photos), sum(one["count"] for one in counts)) == (3, 4)
    with open_office(tmp_path / "office") as office, closing(Outbox(path, 100)) as outbox:
        assert (outbox.backlog, outbox.note("id"), outbox.note("survey")) == (
            len(records),
            notes["id"],
            notes["survey"],
        )
        with closing(Courier(office.running.endpoint, outbox, Keys(path.parent), Clock(), "pole-1")):
            wait_until(lambda: not outbox.backlog)
        assert outbox.rejected == 0
        for id, jpeg in photos.items():
            assert office.client.get(f"/api/findings/{id}/photo.jpg").content == jpeg
        day = office.get(f"findings/{id}")["time"][:10]
        figure = office.get("blocks", kind="fixed", until=day)["estate"]
        assert (figure["findings"], figure["raw"]["damaged"], figure["raw"]["views"]) == (3, 3, 4)
        assert figure["method"] == "tiles"
