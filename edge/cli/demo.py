"""`edge demo`."""

import logging
import tempfile
import threading
from pathlib import Path
from typing import Annotated

import typer

from edge.cli.node_options import CAMERA_HELP
from edge.cli.options import ModelOption
from edge.cli.signals import stop_on_signal
from edge.cli.terminal import message_line, show, tally

ANY_FREE_PORT = "tcp://127.0.0.1:*"
DRAWN = (
    "The clip is drawn by the program, not filmed. The answers are the real model's, and say nothing of its accuracy."
)
LAST_LINES_S = 5.0

log = logging.getLogger(__name__)


def demo(
    camera: Annotated[
        str | None, typer.Option(metavar="SOURCE", help=f"{CAMERA_HELP} A drawn clip if left out.")
    ] = None,
    model: ModelOption = None,
) -> None:
    """Run a node and a subscriber together, on a port of their own."""
    stop = stop_on_signal()

    from edge.assembly import assembled
    from edge.demo_clip import write_clip
    from edge.node import Node
    from edge.settings import Settings

    log.info("starting; the first start compiles the preprocessor, which takes some seconds")
    with tempfile.TemporaryDirectory(prefix="teascout-") as folder:
        if camera is None:
            show(DRAWN)
            camera = str(Path(folder, "drawn-canopy.avi"))
            write_clip(Path(camera))
        own = {"state": Path(folder), "bind": ANY_FREE_PORT, "dashboard": "none", "node_name": "demo"}
        settings = Settings.model_validate({"camera": camera, "model": model, "wait_subscribers": 1, **own})
        with assembled(settings, frozenset(), stop) as parts:
            printer = threading.Thread(target=_print_until_ended, args=(parts.publisher.endpoint, stop), daemon=True)
            printer.start()
            node = Node(parts, stop)
            node.run(settings.wait_subscribers, settings.drain_s)
        printer.join(LAST_LINES_S)
    show(tally(node.statuses, node.errors))
    raise typer.Exit(1 if node.errors else 0)


def _print_until_ended(endpoint: str, stop: threading.Event) -> None:
    from edge.link.subscriber import listen

    for topic, message in listen(endpoint, stop):
        try:
            show(message_line(topic, message))
        except BrokenPipeError:
            stop.set()
        if message.get("state") == "ended":
            return
