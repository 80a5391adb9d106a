"""From settings to the parts of a node."""

import hashlib
import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from edge.capture.drawn import DrawnVideo
from edge.capture.frames import Source
from edge.capture.framing import CameraCalibration, Framing
from edge.capture.recorder import Recorder
from edge.capture.sources import choose_source, open_robot
from edge.capture.video import Video
from edge.clock import Clock
from edge.delivery.courier import Courier
from edge.delivery.inbox import Inbox
from edge.delivery.keeper import Keeper
from edge.delivery.outbox import Outbox
from edge.findings.following import Mount
from edge.findings.survey import Survey
from edge.link.endpoints import DEFAULT_DASHBOARD
from edge.link.keys import Keys
from edge.link.publisher import Publisher
from edge.messages import Composer
from edge.node import Parts
from edge.pipeline import Pipeline
from edge.position.locator import Locator
from edge.settings import Settings, SettingsError
from edge.state import locked, state_folder
from edge.switching import Switch, open_sent_model
from edge.vitals import Metrics
from engine.bundle import Bundle
from engine.diagnoser import Diagnoser
from engine.images.tiling import Tiles, parse_tiles

OUTBOX = "outbox.sqlite"
# Raise it with any change that makes a file give other records, so that a new run replaces the old in a dashboard.
SURVEY_RULES = 3

log = logging.getLogger(__name__)


@contextmanager
def assembled(settings: Settings, flags: frozenset[str], stop: threading.Event) -> Iterator[Parts]:
    """`flags` names the settings that were given on the command line, some of which a run on files insists on."""
    tiles, bundle, clock = _tiles(settings), Bundle.load(settings.model and settings.model.expanduser()), Clock()
    state = state_folder(settings.state)
    keys, composer = Keys(state), Composer(bundle.id, settings.node_name, settings.camera_name, clock)
    with ExitStack() as stack:

        def opened(part: Any) -> Any:
            return stack.enter_context(closing(part)) if part else None

        robot = opened(open_robot(settings))
        source = choose_source(settings, robot)
        locator = opened(Locator(settings, source, clock, robot, receiver_for_files="gps" in flags))
        dashboard = dashboard_address(settings, keys) if source.is_live or "dashboard" in flags else None
        if dashboard or source.is_live or "state" in flags:
            stack.enter_context(locked(state, "node"))
        lossless = settings.wait_subscribers > 0 and not source.is_live
        publisher = opened(Publisher(settings.bind, stop, lossless, keys=keys))
        metrics = opened(settings.metrics_port and Metrics(settings.metrics_port))
        recorder = opened(
            settings.record and Recorder(settings.record, settings.record_every_s, settings.record_quota_mb)
        )
        drawn = opened(settings.save and _drawn_video(settings.save, settings, source))
        outbox = opened(dashboard and Outbox(state / OUTBOX, settings.outbox_quota_mb))
        inbox = Inbox(state, bundle.id if settings.model else None, settings.accept_models) if source.is_live else None
        courier = opened(dashboard and Courier(dashboard, outbox, keys, clock, composer.node, inbox))
        framing = framing_for(settings, source, state)
        open_model = partial(Diagnoser, backend=settings.backend, precision=settings.precision)
        diagnoser = stack.enter_context((inbox and open_sent_model(inbox, open_model)) or open_model(bundle))
        composer.model = diagnoser.bundle.id
        kind = settings.kind or ("fixed" if locator.fixed else "patrol")
        mount: Mount = "rigid" if settings.kind == "fixed" else "turning" if kind == "fixed" else "moving"
        pipeline = Pipeline(
            source, diagnoser, tiles, framing, locator.locate, lambda: bool(robot and robot.paused), mount
        )
        switch = opened(inbox and Switch(inbox, pipeline, open_model))

        repeat_s = settings.repeat_hours * 3600 if kind == "fixed" else None
        runner = diagnoser.runner
        deciding = (
            SURVEY_RULES,
            bundle.id,
            runner.device,
            runner.precision.value,
            tiles,
            framing,
            kind,
            mount,
            repeat_s,
        )
        placing = (locator.name, settings.camera_offset_m, settings.row, settings.started, settings.max_fps)
        analysis = composer.run if source.is_live else hashlib.sha256(ascii((deciding, placing)).encode()).hexdigest()
        survey = Survey(kind, analysis[:32], clock, repeat_s)
        if outbox and source.is_live:
            survey.recall(outbox.note("survey"))
        yield Parts(
            source=source,
            pipeline=pipeline,
            survey=survey,
            clock=clock,
            composer=composer,
            keeper=Keeper(outbox, composer, clock),
            publisher=publisher,
            state=state,
            outbox=outbox,
            courier=courier,
            switch=switch,
            robot=robot,
            recorder=recorder,
            drawn=drawn,
            metrics=metrics,
            frame_period_s=1 / settings.max_fps if settings.max_fps else 0.0,
        )


def dashboard_address(settings: Settings, keys: Keys) -> str | None:
    """The one in the settings, or else the one that this node is paired with, or else the one on this machine."""
    if settings.dashboard:
        return None if settings.dashboard.lower() == "none" else settings.dashboard
    return next((ticket.address for ticket in keys.tickets() if ticket.server == "dashboard"), DEFAULT_DASHBOARD)


def framing_for(settings: Settings, source: Source, state: Path) -> Framing:
    calibration = CameraCalibration.load(CameraCalibration.path(state, settings.camera_name, source.name))
    if calibration != CameraCalibration():
        log.info("using the white balance and quality limits from `edge calibrate camera`")
    return Framing(settings.rotation, settings.roi, settings.canopy_width_m, settings.view_width_m, calibration)


def _drawn_video(path: Path, settings: Settings, source: Source) -> DrawnVideo:
    if isinstance(source, Video):
        return DrawnVideo(path, source.fps, source.path)
    return DrawnVideo(path, 1 if source.is_photos else settings.max_fps or settings.camera_fps, None)


def _tiles(settings: Settings) -> Tiles:
    try:
        return parse_tiles(settings.tiles)
    except ValueError as error:
        raise SettingsError(str(error)) from None
