"""Records as a node makes them, for tests that need no camera."""

import json
import uuid

from edge.delivery.outbox import Parcel

JPEG = b"\xff\xd8\xff" + bytes(200)


def envelope(**changes):
    sender = {"v": 1, "node": "rover-1", "camera": "left", "run": "r1", "seq": 0, "id": str(uuid.uuid4())}
    return sender | {"time": "2027-01-02T08:15:30.120Z", "mono_ms": 5000.0, "clock_ok": True, "boot": "b1"} | changes


def _sighting():
    position = {"lat": 26.7512, "lon": 94.2037, "accuracy_m": 1.5, "heading": 270}
    place = {"source": "rtsp://camera.test", "frame": 42, "position": position, "row": "12", "kind": "patrol"}
    return envelope(**place, model="3fa9c1d2", revision=0, recording=None, analysis=None)


def finding(picture=JPEG, **changes):
    verdict = {"status": "diseased", "label": "leaf_rust", "confidence": 0.9, "looks": 4, "views": [uuid.uuid4().hex]}
    spot = {"area_px": 1480, "track": 17, "candidates": [{"label": "leaf_rust", "probability": 0.9}]}
    body = _sighting() | verdict | spot | {"box": [5, 5, 90, 90], "crop": [0, 0, 600, 600]} | changes
    return Parcel("finding", json.dumps(body).encode(), picture, not body["recording"])


def coverage(**changes):
    rust = {"status": "diseased", "label": "leaf_rust"}
    views = [{"status": "healthy", "label": "healthy", "count": 19}, {**rust, "count": 1}]
    body = _sighting() | {"views": views, "damaged": [{"id": uuid.uuid4().hex, **rust, "findings": []}]}
    body |= {"damaged_px": 1480, "viewed_px": 740_000} | changes
    return Parcel("coverage", json.dumps(body).encode(), None, not body["recording"])


def clock(**changes):
    return Parcel("clock", json.dumps(envelope(**changes)).encode())


def by_tiles(parcels):
    """As a node of 0.5 sends them."""
    later = ("area_px", "track", "candidates", "damaged_px", "viewed_px")
    bodies = ({name: part for name, part in json.loads(one.body).items() if name not in later} for one in parcels)
    return [one._replace(body=json.dumps(body).encode()) for one, body in zip(parcels, bodies, strict=True)]


def id_of(parcel):
    return json.loads(parcel.body)["id"]
