import csv
import json

import openpyxl
import pytest

from edge.dashboard.database import opened_database
from edge.dashboard.records import read_record
from edge.dashboard.store import Store
from tests.support.processes import assert_one_line_error, edge
from tests.support.records import JPEG, finding

NAMES = ['=HYPERLINK("x")', "{=1+1}", 'තේ, "3"\n茶']


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    office = tmp_path_factory.mktemp("office ?#%")
    places = [{"lat": -6.5, "lon": 106.8}, None, None]
    parcels = [finding(id=str(n), row=name, position=places[n]) for n, name in enumerate(NAMES)]
    with opened_database(office, create=True) as engine:
        Store(engine).add("rover-1", "o", [(read_record(b"finding", one.body, JPEG), JPEG) for one in parcels])
    return office


def test_csv_keeps_text_as_text_and_numbers_as_numbers(office, tmp_path):
    assert edge("export", "--state", office, "--out", tmp_path / "f.CSV", "--pictures", tmp_path).returncode == 0
    assert (tmp_path / "f.CSV").read_bytes().startswith(b"\xef\xbb\xbftime,id,")
    with (tmp_path / "f.CSV").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["row"] for row in rows] == [f"'{NAMES[0]}", *NAMES[1:]]
    assert (rows[0]["lat"], rows[1]["lat"], rows[0]["time"]) == ("-6.5", "", "2027-01-02T08:15:30.120Z")
    assert (tmp_path / "2.jpg").read_bytes() == JPEG


def test_geojson_puts_the_longitude_first(office):
    features = json.loads(edge("export", "--state", office, "--format", "geojson").stdout)["features"]
    assert [(one["id"], one["properties"]["row"]) for one in features] == list(zip("012", NAMES, strict=True))
    assert [one["geometry"] for one in features] == [{"type": "Point", "coordinates": [106.8, -6.5]}, None, None]


def test_xlsx_holds_no_formula(office, tmp_path):
    assert edge("export", "--state", office, "--out", tmp_path / "f.xlsx").returncode == 0
    columns = {column[0].value: column[1:] for column in openpyxl.load_workbook(tmp_path / "f.xlsx").active.columns}
    assert [(cell.value, cell.data_type) for cell in columns["row"]] == [(name, "s") for name in NAMES]
    assert (columns["lat"][0].value, columns["time (UTC)"][0].value.minute) == (-6.5, 15)


def test_a_folder_without_records_is_named(tmp_path):
    assert_one_line_error(edge("export", "--state", tmp_path), "holds no dashboard's records")
