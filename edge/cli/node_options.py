"""Options of the commands that read the node's settings or state."""

from pathlib import Path
from typing import Annotated

import typer

CAMERA_HELP = (
    "A camera index, a device path, csi://0, an rtsp:// or http:// URL, a robot's ZeroMQ endpoint, a video file, "
    "a photo or a folder."
)

CameraOption = Annotated[str | None, typer.Option(metavar="SOURCE", help=CAMERA_HELP)]
CameraNameOption = Annotated[str | None, typer.Option(metavar="NAME", help="The messages' `camera`. [default: main]")]
ConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Settings in TOML. The environment and flags override them.")
]
StateOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where records and keys are kept. [default: the user's data folder]")
]
