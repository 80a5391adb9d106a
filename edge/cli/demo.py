"""`edge demo`."""

import logging
import tempfile
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from edge.cli.dashboard import require_extra
from edge.cli.node_options import CAMERA_HELP
from edge.cli.options import ModelOption
from edge.cli.signals import stop_on_signal
from edge.cli.terminal import message_line, show, tally

ANY_FREE_PORT = "tcp://127.0.0.1:*"
MADE_UP = "Demo: the track and the blocks are made up, and nothing is kept."
DRAWN = "The canopy is drawn by the program, so the model's answers say nothing of its accuracy."
LAST_LINES_S = 5.0

log = logging.getLogger(__name__)


def demo(
    camera: Annotated[
        str | None, typer.Option(metavar="SOURCE", help=f"{CAMERA_HELP} Drawn canopy if left out.")
    ] = None,
    model: ModelOption = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The pages' port; 0 for any free one.")] = 0,
) -> None:
    """Run a node and the dashboard together until Ctrl-C, on ports of their own and with a made-up track."""
    stop = stop_on_signal()
    require_extra()

    from edge.assembly import assembled
    from edge.dashboard.blocks import import_outlines
    from edge.dashboard.estate import Estate
    from edge.dashboard.outlines import read_outlines
    from edge.dashboard.service import Options, running_dashboard
    from edge.demo_patrol import DemoRobot, made_up_blocks
    from edge.node import Node
    from edge.settings import Settings

    log.info("starting; the first start compiles the preprocessor, which takes some seconds")
    banner = MADE_UP if camera else f"{MADE_UP} {DRAWN}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="teascout-")))
        options = Options(folder / "office", ANY_FREE_PORT, port=port, model=model, banner=banner)
        office = stack.enter_context(running_dashboard(options, stop))
        office.store.set_estate(Estate(name="Made-up estate", min_views=20))
        import_outlines(office.store, read_outlines(made_up_blocks()), replaces=True)
        robot = stack.enter_context(closing(DemoRobot(has_camera=not camera)))
        own = {"state": folder / "node", "bind": ANY_FREE_PORT, "dashboard": office.endpoint, "node_name": "demo"}
        sources = {"camera": camera, "robot": robot.endpoint} if camera else {"camera": robot.endpoint}
        settings = Settings.model_validate({"model": model, "wait_subscribers": 1, **sources, **own})
        with assembled(settings, frozenset(own), stop) as parts:
            address = f"The dashboard is at {office.address} until Ctrl-C"
            show(banner)
            show(address)
            robot.may_start.set()
            printer = threading.Thread(target=_print_until_ended, args=(parts.publisher.endpoint, stop), daemon=True)
            if not parts.source.is_live:  # a camera's lines would soon push the address off the screen
                printer.start()
            node = Node(parts, stop)
            node.run(int(printer.is_alive()), settings.drain_s)
        if printer.is_alive():
            printer.join(LAST_LINES_S)
        show(tally(node.statuses, node.errors))
        if node.statuses and not stop.is_set():
            show(address)
            stop.wait()
    raise typer.Exit(1 if node.errors and not node.statuses else 0)


def _print_until_ended(endpoint: str, stop: threading.Event) -> None:
    from edge.link.subscriber import listen

    for topic, message in listen(endpoint, stop):
        try:
            show(message_line(topic, message))
        except BrokenPipeError:
            stop.set()
        if message.get("state") == "ended":
            return
