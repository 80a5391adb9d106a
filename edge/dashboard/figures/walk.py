"""The walk list: the worst blocks, with findings to look at in each."""

import math
from dataclasses import dataclass, replace
from datetime import date
from xml.etree import ElementTree

import sqlalchemy as sa

from edge.dashboard.answers import in_words
from edge.dashboard.estate import tidy
from edge.dashboard.figures.listing import Finding, sampled_findings
from edge.dashboard.figures.ranking import BlockRow, Order, rank_blocks
from edge.dashboard.figures.scope import Scope
from edge.dashboard.filing import Filing

FINDINGS_A_STOP, CHOSEN_AMONG = 6, 100
GPX = "http://www.topografix.com/GPX/1/1"


@dataclass(frozen=True)
class Stop:
    block: BlockRow
    lat: float | None  # of a point inside it
    lon: float | None
    findings: list[Finding]


@dataclass(frozen=True)
class Walk:
    since: date
    until: date
    label: str
    stops: list[Stop]
    unseen: list[str]  # the names of the other blocks that are unvisited or poorly seen


def walk_list(connection: sa.Connection, filing: Filing, scope: Scope, order: Order, most: int) -> Walk:
    stops: list[Stop] = []
    unseen = []
    for row in rank_blocks(connection, filing, scope, order).blocks:
        if len(stops) < most and (row.now.findings or (row.now.reviewed and row.now.reviewed.damaged)):
            inside = outline.representative_point() if (outline := filing.outline_of(row.block)) else None
            among = sampled_findings(
                connection, filing, replace(scope, block=row.block), row.now.findings, CHOSEN_AMONG
            )
            stops.append(Stop(row, inside and inside.y, inside and inside.x, _spread_out(among)))
        elif row.now.seen != "seen":
            unseen.append(row.name)
    return Walk(scope.since, scope.until, scope.label, stops, unseen)


def _spread_out(findings: list[Finding]) -> list[Finding]:
    """The newest, and then each time the one that is furthest from those chosen. In the order that they were passed."""

    def apart(one: Finding, other: Finding) -> float:
        return math.dist((one.lat or 0, one.lon or 0), (other.lat or 0, other.lon or 0))

    chosen: list[Finding] = []
    gaps = dict.fromkeys([one for one in findings if one.has_photo] or findings, math.inf)
    while gaps and len(chosen) < FINDINGS_A_STOP:
        chosen.append(max(gaps, key=gaps.__getitem__))
        gaps = {one: min(gap, apart(one, chosen[-1])) for one, gap in gaps.items() if one is not chosen[-1]}
    return sorted(chosen, key=lambda one: one.time)


def as_gpx(walk: Walk) -> bytes:
    """Waypoints are numbered as on the printed list."""
    root = ElementTree.Element("gpx", version="1.1", creator="Teascout", xmlns=GPX)

    def add(place: Stop | Finding, name: str, description: str) -> None:
        if place.lat is not None:
            point = ElementTree.SubElement(root, "wpt", lat=f"{place.lat:.7f}", lon=f"{place.lon:.7f}")
            for tag, text in (("name", name), ("desc", description)):
                ElementTree.SubElement(point, tag).text = "".join(
                    one for one in tidy(text) if one not in "\ufffe\uffff"
                )

    for number, stop in enumerate(walk.stops, 1):
        share = stop.block.now.reviewed
        add(stop, f"{number} {stop.block.name}", f"{share.damaged} of {share.views} views damaged" if share else "")
        for part, finding in enumerate(stop.findings, 1):
            where = f"{stop.block.name}, row {finding.row}" if finding.row else stop.block.name
            name = in_words(finding.reviewed or finding.answer)
            add(finding, f"{number}.{part} {name}", f"{where}, {finding.time:%Y-%m-%d %H:%M}")
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)
