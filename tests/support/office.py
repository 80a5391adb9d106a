"""A dashboard in the test's own process, and patrols of which every view is known."""

import json
import threading
import uuid
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone

from edge.dashboard.records import read_record
from edge.dashboard.service import Options, running_dashboard
from edge.dashboard.store import Batch
from tests.support.processes import client_of
from tests.support.records import JPEG, coverage, finding

WEST, SOUTH, SIDE = 94.2, 26.75, 0.002


class Office:
    def __init__(self, running, client):
        self.running, self.store, self.client = running, running.store, client

    def add(self, *parcels):
        store_parcels(self.store, parcels)

    def get(self, path, **query):
        return self.client.get(f"/api/{path}", params=query).raise_for_status().json()

    def send(self, method, path, **body):
        answer = self.client.request(method, f"/api/{path}", json=body or None)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def draw(self, *names):
        return self.client.post("/api/outlines", content=json.dumps(blocks_named(*names))).raise_for_status().json()

    def blocks(self, **query):
        return {row["name"]: row for row in self.get("blocks", **query)["blocks"]}


@contextmanager
def open_office(state, bind="tcp://127.0.0.1:*", **options):
    with (
        running_dashboard(Options(state, bind, **options), threading.Event()) as running,
        client_of(running.address) as client,
    ):
        yield Office(running, client)


def store_parcels(store, parcels):
    records = [(read_record(one.topic.encode(), one.body, one.picture or b""), one.picture or b"") for one in parcels]
    store.add([Batch("rover-1", "test", records)])


def ring(index):
    """Square blocks, side by side from west to east."""
    west, east, north = WEST + index * SIDE, WEST + (index + 1) * SIDE, SOUTH + SIDE
    return [[west, SOUTH], [west, north], [east, north], [east, SOUTH], [west, SOUTH]]


def blocks_named(*names):
    outlines = ({"type": "Polygon", "coordinates": [ring(index)]} for index in range(len(names)))
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": outline}
        for name, outline in zip(names, outlines, strict=True)
    ]
    return {"type": "FeatureCollection", "features": features}


def in_block(index):
    return {"lat": SOUTH + 0.7 * SIDE, "lon": WEST + (index + 0.3) * SIDE}


def days_ago(days):
    return (datetime.now(timezone.utc) - timedelta(days=days)).isoformat()


def stretch(block, healthy, damaged=(), unusable=0, picture=JPEG, sample=None, **changes):
    """Its findings, one for each label in `damaged` (None is unknown), and then its coverage."""
    shared = {"position": None if block is None else in_block(block), "time": days_ago(0)} | changes
    verdicts = [{"status": "diseased" if label else "unknown", "label": label} for label in damaged]
    views = [{"id": uuid.uuid4().hex, **verdict} for verdict in verdicts]
    counts = [verdict | {"count": 1} for verdict in verdicts]
    counts += [{"status": "healthy", "label": "healthy", "count": healthy}] * bool(healthy)
    counts += [{"status": "unusable", "label": None, "count": unusable}] * bool(unusable)
    findings = [
        finding(picture, **shared, **verdict, views=[view["id"]]) for verdict, view in zip(verdicts, views, strict=True)
    ]
    return [*findings, coverage(**shared, views=counts, damaged=views)._replace(picture=sample)]
