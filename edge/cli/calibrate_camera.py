"""`edge calibrate camera`."""

import logging
import threading
from contextlib import ExitStack, closing
from typing import Annotated

import typer

from edge.cli.node_options import CameraNameOption, CameraOption, ConfigOption, StateOption
from edge.cli.signals import stop_on_signal
from edge.cli.terminal import show
from engine.errors import TeascoutError

LINES_A_SECOND = 4
BAR = 30

log = logging.getLogger(__name__)


def camera(
    camera: CameraOption = None,
    config: ConfigOption = None,
    state: StateOption = None,
    camera_name: CameraNameOption = None,
    seconds: Annotated[float, typer.Option(min=1, max=3600, help="How long to look. Ctrl-C ends it sooner.")] = 30,
) -> None:
    """Show a live focus score, and store this camera's white balance and quality limits."""
    stop = stop_on_signal()

    from calibrate.camera import CameraFit
    from edge.capture.framing import CameraCalibration, Framing
    from edge.capture.pace import Pace
    from edge.capture.sources import choose_source, open_robot
    from edge.evidence import focus_of
    from edge.settings import load_settings
    from edge.state import state_folder

    flags = {"camera": camera, "state": state, "camera_name": camera_name}
    settings = load_settings(config, flags).model_copy(update={"max_fps": None})
    framing, fit, pace, best = Framing(settings.rotation, settings.roi), CameraFit(), Pace(LINES_A_SECOND), 1e-3
    with ExitStack() as stack:
        if robot := open_robot(settings):
            stack.callback(robot.close)
        source = choose_source(settings, robot)
        log.info("point it at the bushes, and turn the lens until the score peaks")
        log.info("then hold a grey or white card over the middle of the picture for two seconds")
        if source.is_live:
            timer = threading.Timer(seconds, stop.set)
            timer.start()
            stack.callback(timer.cancel)
        for pending in stack.enter_context(closing(source.frames(stop))):
            frame = pending()
            if source.is_photos or pace.takes(frame.moment.at_s):
                upright = framing.upright(frame.picture)
                pixels = upright.crop(framing.region(upright, source.name))
                seen, focus = fit.see(pixels), focus_of(pixels)
                best = max(best, focus) if seen == "canopy" else best
                show(f"focus {focus:5.1f}  best {best:5.1f}  {'#' * round(BAR * min(focus / best, 1)):<{BAR}}  {seen}")
            if stop.is_set():
                break
    gains, limits = fit.gains_bgr(), fit.limits()
    if not gains and not limits:
        raise TeascoutError(
            source.trouble or "no frame was fit to judge, so nothing is stored; check the light and lens"
        )
    path = CameraCalibration.path(state_folder(settings.state), settings.camera_name, source.name)
    before = CameraCalibration.load(path) if not (gains and limits) else CameraCalibration()
    stored = CameraCalibration(gains or before.gains_bgr, limits or before.limits)
    stored.save(path)
    show(
        "white balance: blue x{}, green x{}, red x{}".format(*stored.gains_bgr) + ", as no card was seen" * (not gains)
    )
    show(f"a view is blurred under {stored.limits.min_sharpness}, and dark under {stored.limits.min_highlight}")
    show(f"stored in {path}; the node uses it from its next start")
