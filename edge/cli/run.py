"""`edge run`."""

from contextlib import closing
from functools import partial
from typing import Annotated

import typer

from edge.cli.options import CAMERA_HELP, BackendOption, ModelOption, PrecisionOption, TilesOption, tiles_from
from edge.cli.signals import stop_on_signal
from edge.cli.terminal import show, tally
from edge.link.endpoints import DEFAULT_ENDPOINT
from engine.precisions import Backend


def run(
    camera: Annotated[str, typer.Option(metavar="SOURCE", help=CAMERA_HELP)],
    model: ModelOption = None,
    bind: Annotated[str, typer.Option(metavar="ENDPOINT", help="Where to publish.")] = DEFAULT_ENDPOINT,
    wait_subscribers: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Hold the first frame until N have joined. From files they lose nothing."
        ),
    ] = 0,
    tiles: TilesOption = "auto",
    backend: BackendOption = Backend.AUTO,
    precision: PrecisionOption = None,
    node_name: Annotated[str | None, typer.Option(help="The messages' `node`; the host name if left out.")] = None,
    camera_name: Annotated[str, typer.Option(help="The messages' `camera`.")] = "main",
) -> None:
    """Diagnose a camera, a video or photos, and publish the results over ZeroMQ."""
    stop = stop_on_signal()

    from edge.capture.sources import choose_source
    from edge.link.publisher import Publisher
    from edge.messages import Composer
    from edge.node import Node
    from engine.bundle import Bundle
    from engine.diagnoser import Diagnoser

    grid, bundle = tiles_from(tiles), Bundle.load(model)
    source = choose_source(camera, partial(bundle.preprocessing.read, tiles=grid))
    lossless = wait_subscribers > 0 and not source.is_live
    with closing(Publisher(bind, stop, lossless)) as publisher, Diagnoser(bundle, backend, precision) as diagnoser:
        node = Node(source, diagnoser, publisher, Composer(bundle.id, node_name, camera_name))
        node.run(grid, wait_subscribers, stop)
    if node.statuses:
        show(tally(node.statuses, node.errors))
    raise typer.Exit(1 if node.errors or publisher.gave_up else 0)
