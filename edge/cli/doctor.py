"""`edge doctor`."""

import typer

from edge.cli.node_options import CameraOption, ConfigOption, StateOption
from edge.cli.options import ModelOption
from edge.cli.terminal import show
from engine.errors import TeascoutError


def doctor(
    config: ConfigOption = None, camera: CameraOption = None, model: ModelOption = None, state: StateOption = None
) -> None:
    """Check this machine and a node's settings, and print a fix for each failure."""
    try:
        import cv2  # noqa: F401
    except ImportError as error:
        raise TeascoutError(
            f"OpenCV does not load ({error}); on a Jetson install nvidia-jetpack, make the environment with "
            "--system-site-packages, and keep numpy below 2"
        ) from None

    from edge.doctor import examine
    from edge.settings import load_settings

    failures = 0
    for name, verdict in examine(load_settings(config, {"camera": camera, "model": model, "state": state})):
        show(f"{verdict.level:<5} {name:<15} {verdict.text}")
        failures += verdict.level == "FAIL"
    raise typer.Exit(1 if failures else 0)
