"""Block outlines from GeoJSON, KML, KMZ or a zipped shapefile, as polygons in WGS 84."""

import codecs
import io
import json
import re
import struct
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import pyproj
import shapefile
import shapely
from defusedxml import ElementTree
from shapely.geometry import shape

from edge.dashboard.estate import MAX_NAME_CHARACTERS, RequestError, tidy
from engine.spelling import plain_name

MAX_FILE_BYTES, MAX_UNPACKED_BYTES = 32 << 20, 128 << 20
MAX_BLOCKS, MAX_CORNERS = 5000, 1_000_000
FURTHEST_TEA = 60  # degrees from the equator. The gardens in Scotland are at 59
NAME_FIELDS = ("block name", "blockname", "block", "block no", "block id", "name", "section", "field", "field no", "id")
UNTITLED = ("untitled polygon", "untitled path", "untitled measurement")  # what Google Earth calls each new shape
WGS_84 = "OGC:CRS84"
DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, EOFError, RuntimeError, struct.error, zlib.error, ParseError),
    *(zipfile.BadZipFile, shapefile.ShapefileException, shapely.errors.ShapelyError),
)


class Feature(NamedTuple):
    fields: dict[str, Any]
    geometry: shapely.Geometry | None
    crs: str | None


@dataclass(frozen=True)
class Outlines:
    by_name: dict[str, shapely.Geometry]
    passed_over: int  # points, open lines and features without a shape
    joined: int = 0  # features that bore the name of an earlier one
    unnamed: Sequence[shapely.Geometry] = ()  # their numbers depend on the blocks that the estate has


def read_outlines(content: bytes, name_field: str | None = None, crs: str | None = None) -> Outlines:
    """`crs` stands in for what the file declares. Features that share a name are parts of one block."""
    try:
        features = list(_features(content))
        if sum(shapely.get_num_coordinates([feature.geometry for feature in features]).tolist()) > MAX_CORNERS:
            raise RequestError(f"it has more than the limit of {MAX_CORNERS:,} corners; simplify the outlines")
        areas = [one._replace(geometry=area) for one in features if (area := _area_of(one.geometry))]
    except DAMAGE as error:
        if isinstance(error, UnicodeDecodeError) or "Could not decode" in str(error):  # pyshp has no class for it
            raise RequestError("its text is not in the encoding that it declares; save it as UTF-8") from None
        raise RequestError(f"it is damaged, or not GeoJSON, KML or a zipped shapefile ({str(error)[:200]})") from None
    if not areas:
        raise RequestError("it holds no polygons; export the blocks' outlines, not their points or paths")
    parts: dict[str, list[shapely.Geometry]] = defaultdict(list)
    spelt: dict[str, str] = {}
    unnamed = []
    projections = {declared: _projection(crs or declared) for declared in {area.crs for area in areas}}
    for number, (name, area) in enumerate(zip(_names(areas, name_field), areas, strict=True), 1):
        outline = _in_degrees(name or f"shape {number}", area.geometry, projections[area.crs])
        if name:
            parts[spelt.setdefault(name.casefold(), name)].append(outline)
        else:
            unnamed.append(outline)
    if (blocks := len(parts) + len(unnamed)) > MAX_BLOCKS:
        raise RequestError(f"it has more than the limit of {MAX_BLOCKS:,} blocks")
    by_name = {name: shapely.union_all(pieces) for name, pieces in parts.items()}
    return Outlines(by_name, len(features) - len(areas), len(areas) - blocks, unnamed)


def _features(content: bytes) -> Iterator[Feature]:
    if content.startswith(b"PK"):
        return _from_zip(content)
    if content.startswith(b"\0\0\x27\x0a"):
        raise RequestError("a .shp file alone has no names and no projection; zip it with its .dbf and .prj")
    if content.startswith(b"SQLite format 3"):
        raise RequestError("a GeoPackage is not read; in QGIS, export the layer as GeoJSON")
    return _from_kml(content) if b"<" in content[:100].partition(b"{")[0] else _from_geojson(content)


def _from_geojson(content: bytes) -> Iterator[Feature]:
    whole = json.loads(content)
    declared = (whole.get("crs") or {}).get("properties") or {}
    crs = declared.get("name") or (f"EPSG:{declared['code']}" if "code" in declared else None)
    for feature in whole.get("features", [whole]):
        geometry = feature.get("geometry") if feature.get("type") == "Feature" else feature
        fields = {"id": feature["id"]} if "id" in feature else {}
        yield Feature(
            fields | (feature.get("properties") or {}), shape(geometry) if geometry else None, crs and str(crs)
        )


def _from_kml(content: bytes) -> Iterator[Feature]:
    def corners(parent: Element, path: str) -> list[list[list[float]]]:
        texts = (",".join(part.strip() for part in (one.text or "").split(",")) for one in parent.iterfind(path))
        lines = ([[float(number) for number in corner.split(",")[:2]] for corner in text.split()] for text in texts)
        return [line for line in lines if len(line) > 2]  # a stray click in Google Earth leaves a shorter one

    # ArcMap writes this attribute without declaring its prefix.
    content = re.sub(rb'xsi:schemaLocation="[^"]*"', b"", content.removeprefix(codecs.BOM_UTF8).lstrip())
    for mark in ElementTree.fromstring(content).iterfind(".//{*}Placemark"):
        fields = {one.get("name"): one.text for one in mark.iterfind(".//{*}SimpleData")}
        fields |= {one.get("name"): one.findtext("{*}value") for one in mark.iterfind(".//{*}Data")}
        shapes: list[shapely.Geometry] = [
            shapely.LineString(line) for line in corners(mark, ".//{*}LineString/{*}coordinates")
        ]
        for polygon in mark.iterfind(".//{*}Polygon"):
            outer, holes = (corners(polygon, f"{{*}}{side}BoundaryIs//{{*}}coordinates") for side in ("outer", "inner"))
            shapes += [shapely.Polygon(shell, holes) for shell in outer]
        if plain_name(name := mark.findtext("{*}name", "")) not in UNTITLED:
            fields = {"name": name} | fields
        yield Feature(fields, shapely.GeometryCollection(shapes), None)


def _from_zip(content: bytes) -> Iterator[Feature]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {PurePosixPath(one.filename.lower()): one for one in archive.infolist()}
        if sum(member.file_size for member in members.values()) > MAX_UNPACKED_BYTES:
            raise RequestError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        layers = [path for path in members if path.suffix in (".shp", ".kml", ".geojson") and path.name[0] != "."]
        if not layers:
            raise RequestError("the zip holds no .shp, .kml or .geojson file; unpack it, and give the outlines' file")
        for path in sorted(layers):
            if path.suffix != ".shp":
                yield from (_from_kml if path.suffix == ".kml" else _from_geojson)(archive.read(members[path]))
            else:
                beside = {part: members.get(path.with_suffix(f".{part}")) for part in ("shp", "dbf", "prj", "cpg")}
                yield from _from_shapefile(path.name, {part: archive.read(one) for part, one in beside.items() if one})


def _from_shapefile(name: str, parts: dict[str, bytes]) -> Iterator[Feature]:
    if "dbf" not in parts:
        raise RequestError(f"{name} has no .dbf file beside it, which holds the names; zip them together")
    crs = parts.get("prj", b"").decode("utf-8-sig", "replace").strip() or None
    encoding = _encoding_named(parts.get("cpg", b"").decode("utf-8-sig").strip() or "utf-8")
    with (
        warnings.catch_warnings(),
        shapefile.Reader(shp=io.BytesIO(parts["shp"]), dbf=io.BytesIO(parts["dbf"]), encoding=encoding) as reader,
    ):
        warnings.simplefilter("ignore")
        rows = list(zip(reader.iterShapes(), reader.iterRecords(deleted_as_None=True), strict=True))
    for drawn, record in rows:
        if record is not None:
            yield Feature(record.as_dict(), shape(drawn) if drawn.points else None, crs)


def _encoding_named(declared: str) -> str:
    """ArcGIS writes Python's `cp1252` as `ANSI 1252`, and its `iso8859-1` as `88591`."""
    name = re.sub(r"(?i)^(ISO )?8859-?", "iso8859-", declared)
    try:
        return codecs.lookup(re.sub(r"(?i)^(ANSI |OEM )?(?=\d+$)", "cp", name)).name
    except LookupError:
        raise RequestError(f"its .cpg file names no known encoding ({declared[:40]}); save it as UTF-8") from None


def _area_of(geometry: shapely.Geometry | None) -> shapely.Geometry | None:
    """People also trace a block as a path that ends where it began, and let an outline cross itself."""
    if geometry is None or geometry.is_empty:
        return None
    if hasattr(geometry, "geoms"):
        areas = [area for part in geometry.geoms if (area := _area_of(part))]
        return shapely.union_all(areas) if areas else None
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise ValueError("a coordinate is not a number")
    if geometry.geom_type == "LineString" and geometry.is_closed and len(geometry.coords) > 3:
        geometry = shapely.Polygon(geometry)
    if geometry.geom_type != "Polygon":
        return None
    return shapely.force_2d(geometry) if geometry.is_valid else shapely.make_valid(geometry).buffer(0)


def _names(areas: list[Feature], name_field: str | None) -> list[str]:
    rows = [
        {plain_name(str(field)): text for field, one in area.fields.items() if (text := _text(one))} for area in areas
    ]
    fields = sorted({field for row in rows for field in row})
    listed = ", ".join(fields)[:300] or "none"
    chosen = [field for part in (name_field or "").split(",") if (field := plain_name(part))]
    if missing := [field for field in chosen if field not in fields]:
        raise RequestError(f"it has no field {missing[0]}; its fields are: {listed}")
    if not chosen:
        candidates = [field for field in NAME_FIELDS if field in fields]
        if not candidates and len(fields) > 1:
            raise RequestError(f"it is not clear which field holds the blocks' names; give one of: {listed}")
        # A field that is the same throughout, as the estate's name is, tells no blocks apart.
        chosen = [max(candidates or fields or [""], key=lambda field: len({row.get(field) for row in rows}) > 1)]
    return [_text(" ".join(row.get(field, "") for field in chosen)) for row in rows]


def _text(value: object) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return "" if value is None else tidy(str(whole)[:1000])[:MAX_NAME_CHARACTERS]


def _projection(crs: str | None) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(crs or WGS_84, WGS_84, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise RequestError(f"the projection {str(crs)[:60]} is not known; give its code, like EPSG:32646") from None


def _in_degrees(name: str, area: shapely.Geometry, projection: pyproj.Transformer) -> shapely.Geometry:
    assert projection.source_crs
    given = shapely.get_coordinates(area)
    (most_x, most_y), at = np.abs(given).max(0), f"{name} has a corner at {given[0, 0]:.10g}, {given[0, 1]:.10g}"
    if projection.source_crs.is_geographic:
        if most_x > 180 or most_y > 180 or min(most_x, most_y) > 90:
            raise RequestError(f"{at}, which is impossible in degrees; give the file's projection, like EPSG:32646")
        if most_y > FURTHEST_TEA:
            raise RequestError(f"{at}: latitude and longitude look swapped; the longitude has to come first")
    elif most_x <= 180 and most_y <= 90:
        raise RequestError(f"{at}, which looks like degrees and not {projection.source_crs.name}; give EPSG:4326")
    corners = np.column_stack(projection.transform(*given.T))
    if not (np.abs(corners) <= (180, FURTHEST_TEA)).all() or not _is_in_reach(projection.source_crs, corners[0]):
        raise RequestError(f"{at}, which is impossible in {projection.source_crs.name}; x and y may be swapped")
    return shapely.set_coordinates(area, corners)


def _is_in_reach(crs: pyproj.CRS, corner: np.ndarray) -> bool:
    """Estates use a zone some way past its edge, so this catches only what is far out."""
    (west, south, east, north), (lon, lat) = _area_of_use(crs), corner
    return west > east or (west - 8 < lon < east + 8 and south - 8 < lat < north + 8)


@lru_cache(maxsize=8)
def _area_of_use(crs: pyproj.CRS) -> tuple[float, float, float, float]:
    """A .prj file does not say where its projection applies, but the register's entry for it does."""
    use = crs.area_of_use or (pyproj.CRS(code).area_of_use if (code := crs.to_epsg()) else None)
    return use.bounds if use else (-180, -90, 180, 90)
