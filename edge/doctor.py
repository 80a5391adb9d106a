"""Checks of a machine that is to run a node. Each failure comes with its fix."""

import grp
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2

from edge.assembly import dashboard_address
from edge.capture.devices import has_gstreamer, list_cameras
from edge.capture.frames import Moment
from edge.capture.sources import choose_source, open_robot
from edge.clock import Clock, time_text
from edge.link.endpoints import Endpoint
from edge.link.keys import Keys
from edge.position.locator import Locator
from edge.settings import Settings
from edge.state import state_folder
from edge.vitals import free_disk_mb, temperature_c
from engine.diagnoser import Diagnoser
from engine.errors import BackendError, TeascoutError
from engine.images.drawing import draw_canopy
from engine.images.resize import resize
from engine.preprocessing.quality import VIEW_PX, find_fault
from engine.runners.choice import JETSON_RELEASE, gpu_device, tensorrt_expected

LEAST_FREE_MB, HOT_C = 500, 90
FIX_WAIT_S = 5.0
DEVICE_PATTERNS = ("video[0-9]*", "nvmap", "nvhost-ctrl-gpu", "dri/renderD*")

Level = Literal["ok", "note", "FAIL"]


@dataclass(frozen=True)
class Verdict:
    level: Level
    text: str  # with the fix, unless it is ok


def examine(settings: Settings) -> Iterator[tuple[str, Verdict]]:
    checks: dict[str, Callable[[Settings], Verdict]] = {
        "CUDA, TensorRT": _gpu,
        "GStreamer": _gstreamer,
        "permissions": _permissions,
        "state": _state,
        "disk": _disk,
        "clock": _clock,
        "temperature": _temperature,
        "camera": _camera,
        "position": _position,
        "dashboard": _dashboard,
        "model": _model,
    }
    for name, check in checks.items():
        try:
            yield name, check(settings)
        except TeascoutError as error:
            yield name, Verdict("FAIL", str(error))
        except OSError as error:
            yield name, Verdict("FAIL", f"{error}; run this as the user that runs the node")


def _gpu(settings: Settings) -> Verdict:
    try:
        return Verdict("ok", gpu_device())
    except BackendError as error:
        is_fault = settings.backend == "tensorrt" or (tensorrt_expected() and settings.backend != "cpu")
        return Verdict("FAIL", str(error)) if is_fault else Verdict("note", f"the CPU will be used: {error}")


def _gstreamer(settings: Settings) -> Verdict:
    wants_csi = (settings.camera or "").lower().startswith("csi://")
    if not has_gstreamer():
        if not wants_csi and not Path("/", JETSON_RELEASE).exists():
            return Verdict("note", f"OpenCV {cv2.__version__} has none, which only a CSI camera needs")
        return Verdict(
            "FAIL",
            f"the OpenCV in {Path(cv2.__file__).parent} has none; run `pip uninstall opencv-python "
            "opencv-python-headless`, and make the environment with --system-site-packages",
        )
    if wants_csi and not Path("/tmp/argus_socket").exists():
        return Verdict("FAIL", "the CSI camera daemon is not running; run `sudo systemctl restart nvargus-daemon`")
    return Verdict("ok", f"in OpenCV {cv2.__version__}")


def _permissions(settings: Settings, devices: Path = Path("/dev")) -> Verdict:
    needed = [path for pattern in DEVICE_PATTERNS for path in devices.glob(pattern)]
    needed += [Path(settings.gps)] if settings.gps and Path(settings.gps).is_char_device() else []
    if barred := [path for path in needed if not os.access(path, os.R_OK | os.W_OK)]:
        groups = ",".join(sorted({grp.getgrgid(path.stat().st_gid).gr_name for path in barred}))
        return Verdict("FAIL", f"no access to {barred[0]}; run `sudo usermod -aG {groups} $USER`, and log in again")
    return Verdict("ok", f"{len(needed)} camera, GPU and GPS devices found, and none is barred")


def _state(settings: Settings) -> Verdict:
    state = state_folder(settings.state).absolute()
    try:
        tempfile.TemporaryFile(dir=next(filter(os.path.exists, (state, *state.parents)))).close()
    except OSError as error:
        return Verdict("FAIL", f"cannot write in {state} ({error.strerror}); chown it, or give another --state")
    keys = Keys(state).path
    if keys.exists() and keys.stat().st_mode & 0o077:
        return Verdict("FAIL", f"other users can read its keys; run `chmod 600 {keys}`")
    return Verdict("ok", str(state))


def _disk(settings: Settings) -> Verdict:
    free_mb = free_disk_mb(state_folder(settings.state))
    if free_mb < LEAST_FREE_MB:
        return Verdict("FAIL", f"{free_mb} MB free; make room, or put --state on another disk")
    if free_mb < settings.outbox_quota_mb:
        return Verdict("note", f"{free_mb} MB free, which the outbox could fill; lower outbox_quota_mb")
    return Verdict("ok", f"{free_mb} MB free")


def _clock(_: Settings) -> Verdict:
    clock = Clock()
    now = time_text(clock.at(time.monotonic()))
    fix = "run `sudo timedatectl set-ntp true`, or fit a clock battery"
    return Verdict("ok", now) if clock.ok else Verdict("FAIL", f"{now} is not the time; {fix}")


def _temperature(_: Settings) -> Verdict:
    degrees = temperature_c()
    if degrees is None:
        return Verdict("note", "this machine has no sensor")
    return (
        Verdict("ok", f"{degrees} C")
        if degrees < HOT_C
        else Verdict("FAIL", f"{degrees} C; shade it, and check its fan")
    )


def _camera(settings: Settings) -> Verdict:
    if not settings.camera:
        return Verdict(
            "note", f"none is set, so give --camera to try one. Found: {', '.join(list_cameras()) or 'none'}"
        )
    with ExitStack() as stack:
        if robot := open_robot(settings):
            stack.callback(robot.close)
        source, stop = choose_source(settings, robot), threading.Event()
        timer = threading.Timer(settings.open_within_s + 1, stop.set)
        timer.start()
        stack.callback(timer.cancel)
        pending = next(stack.enter_context(closing(source.frames(stop))), None)
        if not pending:
            return Verdict("FAIL", source.trouble or f"{source.name} gives no frame; stop any node that is using it")
        picture = pending().picture
    gives = f"{source.name} gives {source.mode or f'{picture.width}x{picture.height}'}"
    if fault := find_fault(resize(picture.pixels, VIEW_PX, VIEW_PX)):
        return Verdict("note", f"{gives}, but its first frame is {fault}; see `edge calibrate camera`")
    return Verdict("ok", gives)


def _position(settings: Settings) -> Verdict:
    if not settings.gps:
        return Verdict("note", "no gps is set, so only a robot, a photo or a video's log can place a finding")
    is_file = settings.camera and (os.path.isfile(settings.camera) or os.path.isdir(settings.camera))
    source = choose_source(settings if is_file else settings.model_copy(update={"camera": "/dev/video0"}))
    with closing(Locator(settings, source, Clock(), None)) as locator:
        if locator.name != "receiver":
            return Verdict("ok", settings.gps)
        deadline = time.monotonic() + FIX_WAIT_S
        while not (position := locator.locate(Moment("", 0)).position) and time.monotonic() < deadline:
            time.sleep(0.1)
    if not position:
        return Verdict("FAIL", f"no fix from {settings.gps} in {FIX_WAIT_S:g} s; check that it runs and sees the sky")
    return Verdict("ok", f"{position.lat:.6f}, {position.lon:.6f}")


def _dashboard(settings: Settings) -> Verdict:
    keys = Keys(state_folder(settings.state))
    if not (address := dashboard_address(settings, keys)):
        return Verdict("note", "none is set, so no record is kept")
    ticket = keys.ticket_for("dashboard", Endpoint.to_connect(address))
    return Verdict(
        "ok", f"records will go to {address}, which was not tried" + (f", paired as {ticket.name}" if ticket else "")
    )


def _model(settings: Settings) -> Verdict:
    with Diagnoser(settings.model, settings.backend, settings.precision) as diagnoser:
        runner, frame = diagnoser.runner, draw_canopy(960, 540, seed=1)
        diagnoser.check()
        started = time.monotonic()
        diagnoser.diagnose(frame)
        took = f"{(time.monotonic() - started) * 1000:.0f} ms a frame"
        return Verdict(
            "ok", f"{diagnoser.bundle.id} gives its reference answers in {runner.precision} on {runner.backend}, {took}"
        )
