"""`edge watch`."""

import logging
from typing import Annotated

import typer

from edge.cli.node_options import StateOption
from edge.cli.options import JsonOption
from edge.cli.signals import stop_on_signal
from edge.cli.terminal import message_line, show
from edge.link.endpoints import DEFAULT_ENDPOINT, Endpoint

log = logging.getLogger(__name__)


def watch(
    endpoint: Annotated[str, typer.Argument(help="Where the node publishes.")] = DEFAULT_ENDPOINT,
    as_json: JsonOption = False,
    until_ended: Annotated[bool, typer.Option("--until-ended", help="Exit when the node does.")] = False,
    state: StateOption = None,
) -> None:
    """Print what a node publishes."""
    stop = stop_on_signal()

    from edge.link.keys import Keys
    from edge.link.subscriber import listen
    from edge.messages import STATUS, to_json
    from edge.state import state_folder

    log.info("listening to %s; Ctrl-C stops", Endpoint.to_connect(endpoint).address)
    for topic, message in listen(endpoint, stop, Keys(state_folder(state))):
        show(to_json({"topic": topic, **message}) if as_json else message_line(topic, message))
        if until_ended and topic == STATUS and message.get("state") == "ended":
            break
