"""A photo from a phone, diagnosed here and stored as a node would have sent it."""

import base64
import hashlib
import io
import threading
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from PIL import ExifTags, Image

from edge.capture.frames import Moment
from edge.clock import Clock, now_ms, time_at
from edge.dashboard.answers import HEALTHY
from edge.dashboard.arrivals import add_records
from edge.dashboard.database import ask
from edge.dashboard.estate import tidy
from edge.dashboard.figures.listing import Finding, finding_named
from edge.dashboard.records import KINDS, Spot
from edge.dashboard.rollout import bundle_path, held_bundle
from edge.dashboard.store import Store
from edge.messages import COVERAGE, Composer, spot_fields, to_json, verdict_fields
from edge.position.fixes import from_geotag
from engine.images.pictures import decode_picture

if TYPE_CHECKING:
    from engine.diagnoser import Diagnoser

MAX_PHOTO_BYTES = 64 << 20
SHOWN_PX = 1280
NODE, CAMERA = "upload", "phone"


@dataclass(frozen=True)
class Upload:
    status: str
    label: str | None
    confidence: float | None
    model: str
    time: datetime
    lat: float | None
    lon: float | None
    block_name: str | None
    node: str  # with `run` and `day`, what assigns it to a block
    run: str
    day: date
    finding: Finding | None  # a healthy photo's is its sample, which can be reviewed
    spots: list[Spot]  # surest first, in the upright photo's pixels
    width: int
    height: int
    jpeg: str | None  # a copy to show the spots on, in base 64; a browser cannot open every photo


class Uploads:
    """One photo at a time, since each may fill much memory. The model, and numba with it, is loaded at the first."""

    def __init__(self, store: Store, model: Path | None) -> None:
        self._store, self._own_model, self._lock = store, model, threading.Lock()
        self._diagnoser: Diagnoser | None = None
        self._loaded = model

    def take(self, content: bytes, name: str, sha256: str | None, with_jpeg: bool = False) -> Upload:
        """With the dashboard's own model, or the bundle with that checksum. The same photo again is stored once."""
        from edge.evidence import EVIDENCE_PX, jpeg_of
        from edge.findings.observations import Observation
        from edge.findings.survey import Survey
        from engine.preprocessing.pyramid import DECODED_SIDE

        name, digest = tidy(name)[:255] or "photo", hashlib.sha256(content).hexdigest()[:32]
        model = bundle_path(self._store.folder, held_bundle(self._store, sha256).sha256) if sha256 else self._own_model
        with self._lock:
            diagnoser = self._opened(model)
            picture = decode_picture(io.BytesIO(content), name, DECODED_SIDE)
            zone = self._store.estate.zone
            taken = _in_its_zone(picture.taken, content, zone) if picture.taken else time_at(now_ms())
            moment = Moment(name, 0, taken, position=from_geotag(picture.geotag or {}), recording=f"upload-{digest}")
            survey = Survey("upload", diagnoser.bundle.id, Clock())
            diagnosis = survey.see(Observation.of_photo(moment, diagnoser.search(picture, 1), diagnoser))
        assert diagnosis
        composer, arrivals = Composer(diagnoser.bundle.id, NODE, CAMERA), []
        composer.run = digest
        for record in survey.take_records():
            if record.topic == COVERAGE and diagnosis.status == HEALTHY:
                record = replace(record, picture=jpeg_of(picture.pixels, EVIDENCE_PX))
            read = KINDS[record.topic.encode()].model_validate_json(to_json(composer.record(record)))
            arrivals.append((read, record.picture or b""))
        with self._store.writing() as connection:
            filing = self._store.filing
            add_records(connection, filing, arrivals)
            sql = "SELECT time_ms, day, block, lat, lon FROM coverage WHERE id = :id"
            stored = ask(connection, sql, id=arrivals[-1][0].id).one()
            finding = finding_named(connection, filing, arrivals[0][0].id) if arrivals[0][1] else None
        return Upload(
            **verdict_fields(diagnosis),
            model=composer.model,
            time=filing.estate.time_at(stored.time_ms),
            lat=stored.lat,
            lon=stored.lon,
            block_name=filing.name_of(stored.block),
            node=NODE,
            run=digest,
            day=date.fromordinal(stored.day),
            finding=finding,
            spots=[Spot.model_validate(spot_fields(spot), strict=False) for spot in diagnosis.spots],
            width=picture.width,
            height=picture.height,
            jpeg=base64.b64encode(jpeg_of(picture.pixels, SHOWN_PX)).decode() if with_jpeg else None,
        )

    def close(self) -> None:
        if self._diagnoser:
            self._diagnoser.close()
        self._diagnoser = None

    def _opened(self, model: Path | None) -> "Diagnoser":
        from engine.diagnoser import Diagnoser

        if not self._diagnoser or model != self._loaded:
            self.close()
            self._diagnoser, self._loaded = Diagnoser(model, "cpu"), model
        return self._diagnoser


def _in_its_zone(taken: datetime, content: bytes, estate: ZoneInfo) -> datetime:
    """A time with no zone was read in this machine's, which on a small box is often not the estate's."""
    with Image.open(io.BytesIO(content)) as image:
        offset = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.OffsetTimeOriginal)
    return taken if str(offset).startswith(("+", "-", "Z")) else taken.astimezone().replace(tzinfo=estate)
