"""What the dashboard accepts from a node. Fields that it does not know are passed over."""

import json
from typing import Annotated, Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from edge import messages
from edge.dashboard.methods import Method, method_of
from edge.delivery import protocol
from engine.results import Status

JPEG_START = b"\xff\xd8\xff"

Name = Annotated[str, Field(min_length=1, max_length=255)]
Count = Annotated[int, Field(ge=0, le=1 << 40)]
Box = tuple[Count, Count, Count, Count]
Damage = Literal["diseased", "unknown"]
Remark = str | None
Percent = Annotated[int, Field(ge=0, le=100)]
Probability = Annotated[float, Field(ge=0, le=1)]
MAP_CELLS = messages.DAMAGE_MAP_SIDE**2


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class Sender(Strict):
    """Heads a greeting or a batch."""

    v: int
    node: Name
    outbox: Name
    batch: Count = 0


class Envelope(Strict):
    v: Literal[1]
    node: Name
    camera: Name
    run: Name
    id: Annotated[str, Field(pattern="^[0-9A-Za-z][0-9A-Za-z-]{0,63}$")]  # safe in a file's name
    time: AwareDatetime
    mono_ms: Annotated[float, Field(ge=0, le=1e13)]
    clock_ok: bool

    @property
    def time_ms(self) -> int:
        return round(self.time.timestamp() * 1000)


class Place(Strict):
    lat: Annotated[float, Field(ge=-90, le=90)]
    lon: Annotated[float, Field(ge=-180, le=180)]
    accuracy_m: float | None = None
    heading: float | None = None


class Sighting(Envelope):
    model: Name
    kind: Literal["patrol", "fixed", "upload"] = "patrol"
    source: Annotated[str, Field(max_length=20_000)] = ""
    frame: Count = 0
    position: Place | None = None
    row: Name | None = None
    boot: Name | None = None
    recording: Name | None = None
    analysis: Name | None = None


class Candidate(Strict):
    """A guess, and never a diagnosis."""

    label: Name
    probability: Probability


class Spot(Strict):
    status: Damage
    label: Name | None
    confidence: Probability | None
    box: Box
    area_px: Count | None = None
    candidates: list[Candidate] = []
    track: Count | None = None


class Finding(Sighting, Spot):
    revision: Count = 0
    crop: Box = (0, 0, 0, 0)
    looks: Count
    views: list[Name] = []
    damage_map: Annotated[list[Percent], Field(min_length=MAP_CELLS, max_length=MAP_CELLS)] | None = None

    @property
    def method(self) -> Method:
        return method_of(self.area_px)


class ViewCount(Strict):
    status: Status
    label: Name | None
    count: Annotated[int, Field(ge=1, le=1_000_000)]


class DamagedView(Strict):
    id: Name
    status: Damage
    label: Name | None
    findings: list[Name] = []


class Coverage(Sighting):
    views: list[ViewCount]
    damaged: list[DamagedView] = []
    damaged_px: Count | None = None
    viewed_px: Count | None = None

    @property
    def method(self) -> Method:
        return method_of(self.viewed_px)


class ClockCorrection(Envelope):
    boot: Name


class Update(Strict):
    """How far a node has got with the bundle that it was told to run."""

    order: Name
    state: Name
    received: Count = 0
    reason: Remark = None


class NodeStatus(Envelope):
    """The part of a status that the pages show."""

    model: Remark = None
    state: Remark = None
    camera_state: Remark = None
    camera_trouble: Remark = None
    camera_mode: Remark = None
    backend: Remark = None
    precision: Remark = None
    fallback_reason: Remark = None
    last_error: Remark = None
    dashboard_trouble: Remark = None
    outbox_trouble: Remark = None
    fps: float | None = None
    latency_ms: float | None = None
    temperature_c: float | None = None
    backlog: Count = 0
    rejected: Count = 0
    records_dropped: Count = 0
    pictures_dropped: Count = 0
    free_disk_mb: Count | None = None
    position: Place | None = None
    update: Update | None = None


class PreviewTile(Strict):
    box: Box
    status: Status
    label: Name | None = None
    confidence: float | None = None


class PreviewNote(Envelope):
    frame: Count = 0
    region: Box = (0, 0, 1, 1)
    tiles: list[PreviewTile] = []
    spots: list[Spot] | None = None
    focus: float | None = None


class Fetch(Strict):
    node: Name
    order: Name
    offset: Count


KINDS: dict[bytes, type[Envelope]] = {
    messages.FINDING.encode(): Finding,
    messages.COVERAGE.encode(): Coverage,
    messages.CLOCK.encode(): ClockCorrection,
}


class Refusal(NamedTuple):
    answer: str
    reason: str


def read_record(topic: bytes, body: bytes, picture: bytes) -> Envelope | Refusal:
    """What a later release may understand is to be sent again. The rest of what fails is rejected."""
    if fault := protocol.size_fault(body, picture):
        return Refusal(protocol.REJECTED, fault)
    if topic not in KINDS:
        return Refusal(protocol.RETRY, "a kind of record that this dashboard does not know; upgrade it")
    try:
        record = KINDS[topic].model_validate_json(body)
    except ValidationError as error:
        if _is_newer(body):
            return Refusal(protocol.RETRY, "a newer version of message than this dashboard reads; upgrade it")
        return Refusal(protocol.REJECTED, first_fault(error))
    if picture and not picture.startswith(JPEG_START):
        return Refusal(protocol.REJECTED, "its picture is not a JPEG")
    if not 500 < record.time.year < 9000:  # a correction could take it off the calendar
        return Refusal(protocol.REJECTED, "time: out of range")
    return record


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'message'}: {first['msg']}"[:200]


def _is_newer(body: bytes) -> bool:
    try:
        return json.loads(body)["v"] > messages.VERSION
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
