import csv
import io
import json
import threading

import gpxpy
import openpyxl
import pytest

from edge.dashboard.database import opened_database
from edge.dashboard.store import Store
from tests.support.office import days_ago, open_office, store_parcels, stretch
from tests.support.processes import assert_one_line_error, edge
from tests.support.records import JPEG, finding, id_of

NAMES = ['=HYPERLINK("x")', "{=1+1}", 'තේ, "3"\n茶', "<r>A & B</r>"]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    state = tmp_path_factory.mktemp("office ?#%")
    places = [{"lat": -6.5, "lon": 106.8}, None, None, None]
    parcels = [finding(id=str(n), row=name, position=places[n]) for n, name in enumerate(NAMES)]
    with opened_database(state, create=True) as engine:
        store_parcels(Store(engine), parcels)
    return state


def test_csv_keeps_text_as_text_and_numbers_as_numbers(state, tmp_path):
    assert edge("export", "--state", state, "--out", tmp_path / "f.CSV", "--pictures", tmp_path).returncode == 0
    assert (tmp_path / "f.CSV").read_bytes().startswith(b"\xef\xbb\xbftime,id,")
    with (tmp_path / "f.CSV").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["row"] for row in rows] == [f"'{NAMES[0]}", *NAMES[1:]]
    assert (rows[0]["lat"], rows[1]["lat"], rows[0]["time"]) == ("-6.5", "", "2027-01-02T08:15:30.120Z")
    assert (tmp_path / "2.jpg").read_bytes() == JPEG


def test_geojson_puts_the_longitude_first(state):
    features = json.loads(edge("export", "--state", state, "--format", "geojson").stdout)["features"]
    assert [(one["id"], one["properties"]["row"]) for one in features] == list(zip("0123", NAMES, strict=True))
    assert [one["geometry"] for one in features] == [{"type": "Point", "coordinates": [106.8, -6.5]}, None, None, None]


def test_xlsx_holds_no_formula(state, tmp_path):
    assert edge("export", "--state", state, "--out", tmp_path / "f.xlsx").returncode == 0
    columns = {column[0].value: column[1:] for column in openpyxl.load_workbook(tmp_path / "f.xlsx").active.columns}
    assert [(cell.value, cell.data_type) for cell in columns["row"]] == [(name, "s") for name in NAMES]
    assert (columns["lat"][0].value, columns["time (UTC)"][0].value.minute) == (-6.5, 15)


def test_a_folder_without_records_is_named(tmp_path):
    assert_one_line_error(edge("export", "--state", tmp_path), "holds no dashboard's records")


def test_the_block_table_and_the_walk_list_open_elsewhere(office):
    office.draw("=1+1", "<තේ & 茶>", "unvisited")
    office.add(*stretch(0, 150), *stretch(1, 98, ["leaf_rust", "bell\x07"]))
    rows = list(csv.DictReader(io.StringIO(office.client.get("/api/export/blocks.csv").content.decode("utf-8-sig"))))
    assert [(row["block"], row["seen"], row["incidence"]) for row in rows] == [
        ("<තේ & 茶>", "seen", "0.02"),
        ("'=1+1", "seen", "0.0"),
        ("unvisited", "unvisited", ""),
    ]
    sheet = openpyxl.load_workbook(io.BytesIO(office.client.get("/api/export/blocks.xlsx").content)).active
    assert (sheet["A3"].value, sheet["A3"].data_type, sheet["I2"].value) == ("=1+1", "s", 0.02)
    first = office.get("export/blocks.geojson")["features"][0]
    assert (first["geometry"]["type"], first["properties"]["damaged"]) == ("Polygon", 2)
    waypoints = gpxpy.parse(office.client.get("/api/export/walk.gpx").text).waypoints
    assert sorted(one.name.split(" ", 1)[1] for one in waypoints) == ["<තේ & 茶>", "Bell", "Leaf rust"]
    assert (waypoints[1].latitude, waypoints[1].longitude) == (26.7514, 94.2026)


def test_a_poorly_seen_block_has_counts_but_no_incidence(office):
    office.draw("glimpsed")
    office.add(*stretch(0, 7, ["leaf_rust"]))
    row = office.get("export/blocks.geojson")["features"][0]["properties"]
    assert (row["seen"], row["incidence"], row["raw_incidence"]) == ("poorly seen", None, None)
    assert (row["damaged"], row["views"]) == (1, 8)
    assert row["low"] < 0.125 < row["high"]
    assert office.blocks()["glimpsed"]["now"]["reviewed"]["incidence"] == 0.125
    for page in ("/", "/trends"):
        text = office.client.get(page).text
        assert "1 of 8 views" in text
        assert "<b>12.5%</b>" not in text


@pytest.mark.parametrize(
    ("query", "listed", "exported"),
    [
        ({}, 1, 3),
        ({"since": days_ago(35)[:10]}, 2, 2),
        ({"until": days_ago(28)[:10]}, 1, 2),
        ({"since": days_ago(-9)[:10]}, 0, 0),
        ({"node": "rover-30"}, 0, 1),
    ],
    ids=["all", "since", "until", "to come", "node"],
)
def test_an_export_covers_all_days_and_a_list_the_period(office, query, listed, exported):
    for days in (0, 30, 60):
        office.add(*stretch(0, 9, [None], time=days_ago(days), node=f"rover-{days}"))
    assert len(office.get("findings", **query)) == listed
    assert len(office.get("export/findings.geojson", **query)["features"]) == exported


def test_a_backup_that_is_taken_while_records_arrive_is_a_whole_dashboard(office, tmp_path, spotter):
    office.add(*(parcels := stretch(0, 9, [None])))
    office.send("POST", "reviews", ids=[id_of(parcels[0])], answer="blister")
    office.client.post("/api/bundles", content=spotter.read_bytes()).raise_for_status()
    done = threading.Event()

    def arrive():
        while not done.wait(0.02):
            office.add(*stretch(0, 9, [None]))

    (writer := threading.Thread(target=arrive)).start()
    backup = edge("backup", tmp_path / "copy", "--state", office.store.folder)
    done.set()
    writer.join()
    assert backup.returncode == 0, backup.stderr
    with open_office(tmp_path / "copy") as restored:
        figure = restored.get("blocks")["estate"]
        assert (
            figure["raw"]["views"]
            == 10 * figure["findings"]
            == 10 * len(restored.get("export/findings.geojson")["features"])
            > 10
        )
    assert [path.read_bytes() for path in tmp_path.glob("copy/bundles/*")] == [spotter.read_bytes()]
    assert_one_line_error(edge("backup", tmp_path / "copy", "--state", office.store.folder), "new folder")
    assert edge("export", "--state", tmp_path / "copy", "--reviewed", tmp_path / "photos").stdout == ""
    assert list(tmp_path.glob("photos/*/*")) == [tmp_path / "photos" / "blister" / f"{id_of(parcels[0])}.jpg"]
