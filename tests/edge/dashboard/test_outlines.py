import io
import json
import sqlite3
import zipfile
from contextlib import closing

import pyproj
import pytest
import shapefile
import shapely

from edge.dashboard.background import Background
from edge.dashboard.estate import RequestError
from edge.dashboard.outlines import read_outlines
from engine.errors import TeascoutError
from tests.support.office import blocks_named, ring, stretch

NAMES = ("Upper 1", "茶园 é")
UTM = pyproj.CRS("EPSG:32646")
TO_UTM = pyproj.Transformer.from_crs("OGC:CRS84", UTM, always_xy=True).transform


def geojson(change=lambda lon, lat: (lon, lat), **members):
    whole = blocks_named(*NAMES) | members
    for feature in whole["features"]:
        feature["geometry"]["coordinates"] = [[change(*corner) for corner in feature["geometry"]["coordinates"][0]]]
    return json.dumps(whole, ensure_ascii=False).encode()


def declaring(name):
    return {"crs": {"type": "name", "properties": {"name": name}}}


def kml(shape="<Polygon><outerBoundaryIs><LinearRing>{}</LinearRing></outerBoundaryIs></Polygon>", comma=","):
    corners = ("\n\t".join(f"{lon}{comma}{lat}{comma}0" for lon, lat in ring(index)) for index in range(2))
    marks = "".join(
        f"<Placemark><name>{name}</name>{shape.format(f'<coordinates> {text} </coordinates>')}</Placemark>"
        for name, text in zip(NAMES, corners, strict=True)
    )
    gate = "<Placemark><name>Gate</name><Point><coordinates>94,26</coordinates></Point></Placemark>"
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Folder>{marks}{gate}</Folder></Document></kml>'.encode()


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in files.items():
            archive.writestr(name, part)
    return content.getvalue()


def shapes(encoding="utf-8", field="BLOCK_NO", leave_out=(), name="blocks.{}".format, cpg=None, way=1):
    parts = {ending: io.BytesIO() for ending in ("shp", "shx", "dbf")}
    with shapefile.Writer(**parts, encoding=encoding) as writer:
        writer.field("ESTATE", "C")
        writer.field(field, "C")
        for index, block in enumerate(NAMES):
            writer.poly([[TO_UTM(*corner)[::way] for corner in ring(index)]])
            writer.record("Hill", block)
    files = {ending: part.getvalue() for ending, part in parts.items()} | {
        "prj": UTM.to_wkt("WKT1_ESRI"),
        "cpg": cpg or encoding,
    }
    kept = {name(ending): part for ending, part in files.items() if ending not in leave_out}
    return zipped(kept | {"__MACOSX/._blocks.shp": b"\0\5"})


GOOD = {
    "GeoJSON": (geojson(), {}),
    "with a byte order mark and heights": (b"\xef\xbb\xbf" + geojson(lambda *corner: (*corner, 110)), {}),
    "in UTM": (geojson(TO_UTM, **declaring("urn:ogc:def:crs:EPSG::32646")), {}),
    "declared as EPSG:4326": (geojson(**declaring("EPSG:4326")), {}),
    "in UTM that is given": (geojson(TO_UTM), {"crs": "32646"}),
    "KML": (kml(), {}),
    "KML of closed paths, loosely typed": (kml("<LineString>{}</LineString>", ", "), {}),
    "KML from ArcMap": (kml().replace(b"<Document>", b'<Document xsi:schemaLocation="a b">'), {}),
    "KML with a blank line first": (b'\xef\xbb\xbf\r\n<?xml version="1.0"?>' + kml(), {}),
    "KML with a path of one click": (kml().replace(b"Point>", b"LineString>"), {}),
    "KML with an empty polygon": (kml().replace(b"Point>", b"Polygon>"), {}),
    "KMZ": (zipped({"doc.kml": kml()}), {}),
    "shapefile": (shapes(leave_out=("cpg", "shx")), {}),
    "in capitals, a folder and GBK": (shapes("gbk", name=lambda ending: f"GIS/Blocks.{ending.upper()}"), {}),
    "with a code page's number": (shapes("936"), {}),
    "with ArcGIS's name for a code page": (shapes("936", cpg="ANSI 936"), {}),
    "with Windows' number for UTF-8": (shapes(cpg="65001"), {}),
    "with a field that is given": (shapes(field="PARCEL"), {"name_field": "parcel"}),
}
BAD = {
    "swapped": (geojson(lambda lon, lat: (lat, lon)), "look swapped"),
    "swapped in Sri Lanka": (geojson(lambda lon, lat: (lat - 20, lon - 14)), "look swapped"),
    "swapped in UTM": (geojson(lambda *corner: TO_UTM(*corner)[::-1], **declaring("EPSG:32646")), "may be swapped"),
    "swapped in a shapefile": (shapes(way=-1), "may be swapped"),
    "no such encoding": (shapes(cpg="System"), "no known encoding"),
    "a zip in a zip": (zipped({"blocks.zip": shapes()}), "unpack it"),
    "a GeoPackage": (b"SQLite format 3\0", "export the layer"),
    "metres undeclared": (shapes(leave_out=("prj",)), "impossible in degrees"),
    "degrees declared as metres": (geojson(**declaring("EPSG:32646")), "looks like degrees"),
    "no such projection": (geojson(**declaring("EPSG:1")), "is not known"),
    "not a number": (geojson(lambda lon, lat: (lon, float("inf"))), "not a number"),
    "no field is a name": (shapes(field="PARCEL"), "give one of: estate, parcel"),
    "no names' file": (shapes(leave_out=("dbf",)), "no .dbf"),
    "an undeclared code page": (shapes("gbk", leave_out=("cpg",)), "UTF-8"),
    "a .shp alone": (b"\0\0\x27\x0a" + bytes(100), "zip it"),
    "points": (b'{"type": "Point", "coordinates": [94, 26]}', "no polygons"),
    "cut": (geojson()[:90], "damaged"),
    "nested": (b"[" * 200_000, "damaged"),
    "entities": (b'<!DOCTYPE kml [<!ENTITY a "aaaa">]><kml>&a;</kml>', "damaged"),
}


@pytest.mark.parametrize("case", GOOD)
def test_every_form_gives_the_same_blocks(case):
    content, options = GOOD[case]
    found = read_outlines(content, **options).by_name
    assert tuple(found) == NAMES
    for index, outline in enumerate(found.values()):
        assert outline.hausdorff_distance(shapely.Polygon(ring(index))) < 1e-8


@pytest.mark.parametrize("case", BAD)
def test_what_is_wrong_is_named(case):
    with pytest.raises(RequestError, match=BAD[case][1]):
        read_outlines(BAD[case][0])


def test_parts_that_share_a_name_are_one_block_and_a_crossed_outline_keeps_both_lobes():
    whole = blocks_named("A", "a", "B")
    corners = whole["features"][2]["geometry"]["coordinates"][0]
    corners[1], corners[2] = corners[2], corners[1]
    areas = {name: outline.area / 4e-6 for name, outline in read_outlines(json.dumps(whole).encode()).by_name.items()}
    assert areas == pytest.approx({"A": 2, "B": 0.5})


def test_different_blocks_are_not_joined_unawares():
    whole = blocks_named("1", "2", "1")
    for feature, division in zip(whole["features"], ("Upper", "Upper", "Lower"), strict=True):
        feature["properties"]["Division"] = division
    assert read_outlines(content := json.dumps(whole).encode()).joined == 1
    assert list(read_outlines(content, "division, name").by_name) == ["Upper 1", "Upper 2", "Lower 1"]
    untitled = kml().replace(NAMES[0].encode(), b"Untitled Polygon").replace(NAMES[1].encode(), b"Untitled Polygon")
    assert len(read_outlines(untitled).unnamed) == 2


def test_unnamed_blocks_are_known_by_their_ground(office):
    def upload(*places, names=(None,) * 4, **query):
        whole = blocks_named(*names)
        whole["features"] = [whole["features"][place] for place in places]
        answer = office.client.post("/api/outlines", content=json.dumps(whole), params=query).raise_for_status().json()
        return answer["added"], answer["changed"], answer["removed"]

    def wests():
        features = office.get("outlines")["features"]
        return {one["properties"]["name"]: shapely.geometry.shape(one["geometry"]).bounds[0] for one in features}

    assert [upload(0, 1), upload(2), upload(2), upload(1, 0)] == [(2, 0, 0), (1, 0, 0), (0, 1, 0), (0, 2, 0)]
    assert wests() == {f"Unnamed {place + 1}": ring(place)[0][0] for place in range(3)}
    assert upload(1, 3, replace=True) == (1, 1, 2)
    assert wests() == {"Unnamed 2": ring(1)[0][0], "Unnamed 4": ring(3)[0][0]}
    assert upload(0, 2, names=(None, None, "Unnamed 1")) == (2, 0, 0)


def test_a_swap_that_could_be_a_real_place_is_known_by_the_patrols(office):
    in_kenya, swapped = {"lat": -0.399, "lon": 35.301}, geojson(lambda lon, lat: (lat - 27.15, lon - 58.9))
    office.client.post("/api/outlines", content=swapped).raise_for_status()
    office.add(*stretch(0, 9, position=in_kenya))
    assert office.get("blocks")["outlines_look_swapped"]
    assert "look swapped" in office.client.post("/api/outlines", content=swapped).json()["error"]


def test_a_background_counts_its_rows_from_the_south_and_has_to_be_pictures(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "estate #1.mbtiles", isolation_level=None)) as file:
        file.executescript(
            "CREATE TABLE metadata (name, value); CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)"
        )
        file.execute("INSERT INTO tiles VALUES (2, 3, 0, ?)", (b"\x89PNG",))
        assert [Background(path).tile(2, 3, y) for y in (3, 0)] == [b"\x89PNG", None]
        file.execute("UPDATE tiles SET tile_data = ?", (b"\x1f\x8b",))
    with pytest.raises(TeascoutError, match="vector tiles"):
        Background(path)
