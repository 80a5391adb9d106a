"""The entry point."""

import logging
import os
import sys
import threading
from typing import Annotated, NoReturn

import typer

from edge.cli.adapt import adapt
from edge.cli.build import build
from edge.cli.calibrate import calibrate
from edge.cli.dashboard import dashboard, export
from edge.cli.demo import demo
from edge.cli.describe import describe
from edge.cli.diagnose import diagnose
from edge.cli.doctor import doctor
from edge.cli.evaluate import evaluate
from edge.cli.models import models
from edge.cli.office import backup, password, send
from edge.cli.pair import pair
from edge.cli.profile import profile
from edge.cli.prune import prune
from edge.cli.run import run
from edge.cli.terminal import show, start_logging
from edge.cli.train import train
from edge.cli.watch import watch
from engine.errors import TeascoutError

# Read by libraries as they load. A user's own setting wins.
LIBRARY_DEFAULTS = {
    # We report failures ourselves, in one line; theirs can hold a camera's password.
    "OPENCV_LOG_LEVEL": "SILENT",
    "OPENCV_FFMPEG_LOGLEVEL": "-8",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

log = logging.getLogger(__name__)
app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
FOR_THE_NODE = (run, watch, diagnose, demo, doctor, build, profile)
FOR_THE_OFFICE = (dashboard, export, backup, password, send)
FOR_MODELS = (describe, adapt, train, prune, evaluate, models)
for command in (*FOR_THE_NODE, *FOR_THE_OFFICE, *FOR_MODELS):
    app.command()(command)
app.add_typer(calibrate)
app.add_typer(pair)


@app.callback(invoke_without_command=True)
def edge(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Teascout: tea leaf disease, diagnosed at the camera."""
    if version:
        from importlib import metadata

        show(f"teascout {metadata.version('teascout')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def main() -> NoReturn:
    for name, setting in LIBRARY_DEFAULTS.items():
        os.environ.setdefault(name, setting)
    start_logging()
    code = _exit_code()
    if any(thread.daemon for thread in threading.enumerate()):
        # A thread may be stuck in a camera driver, and tearing Python down around it aborts the process.
        sys.stdout.flush()
        os._exit(code)
    sys.exit(code)


def _exit_code() -> int:
    try:
        return app(prog_name="edge", standalone_mode=False) or 0
    except typer.TyperException as error:
        log.error("%s See --help.", error.format_message().rstrip(".") + ".")
        return 2
    except TeascoutError as error:
        log.error("%s", error)
    except OSError as error:  # a full disk, or a folder that cannot be read or written
        log.error("%s%s", f"{error.filename}: " if error.filename else "", error.strerror or error)
    return 1
