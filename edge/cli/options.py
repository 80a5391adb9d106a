"""Options that several commands take."""

import os
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.runtime.precisions import Backend, Precision

if TYPE_CHECKING:
    from engine.images.tiling import Tiles

CAMERA_HELP = "A camera index, a device path, an rtsp:// or http:// URL, a video file, a photo or a folder."


def writable(path: Path) -> Path:
    """Found out now, and not after the work."""
    try:
        with tempfile.TemporaryFile(dir=next(filter(os.path.exists, path.absolute().parents))):
            return path
    except OSError as error:
        raise typer.BadParameter(f"cannot write {path} ({error.strerror})") from error


def _for_a_bundle(path: Path) -> Path:
    is_taken = path.is_file() and path.stat().st_size and path.suffix != ".bundle"
    if is_taken and not (zipfile.is_zipfile(path) and zipfile.Path(path, "manifest.json").exists()):
        raise typer.BadParameter(f"{path} is there already, and is no bundle; choose another name")
    return writable(path)


def share_option(most: float, text: str) -> Any:
    def parse(typed: str) -> float:
        with suppress(ValueError):
            if 0 < (share := float(str(typed).removesuffix("%")) / (100 if str(typed).endswith("%") else 1)) <= most:
                return share
        raise typer.BadParameter(f"give a share above 0 and up to {most:g}, such as 0.43 or 43%")

    return typer.Option(metavar="SHARE", parser=parse, help=text)


ModelOption = Annotated[Path | None, typer.Option(metavar="BUNDLE", help="The model to use; the starter if left out.")]
TilesOption = Annotated[
    str, typer.Option(metavar="auto|1|COLSxROWS", help="auto gives a photo one view, and covers a frame with tiles.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
BackendOption = Annotated[
    Backend,
    typer.Option(case_sensitive=False, help="auto is TensorRT where it works; tensorrt fails where it does not."),
]
PrecisionOption = Annotated[
    Precision | None,
    typer.Option(case_sensitive=False, help="Left out: fp16 on TensorRT, fp32 on the CPU, or int8 if measured faster."),
]
DataArgument = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="Class folders, a CSV of paths and labels, or a YOLO set.")
]
BundleArgument = Annotated[Path, typer.Argument(metavar="BUNDLE", help="A bundle, or `starter`.")]
OutOption = Annotated[
    Path, typer.Option(metavar="BUNDLE", dir_okay=False, callback=_for_a_bundle, help="The file to write.")
]


def tiles_from(text: str) -> "Tiles":
    from engine.images.tiling import parse_tiles

    try:
        return parse_tiles(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--tiles") from error
