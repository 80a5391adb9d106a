"""`edge pair`."""

import re
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge.cli.node_options import StateOption
from edge.cli.terminal import show
from edge.link.endpoints import DEFAULT_DASHBOARD, DEFAULT_ENDPOINT
from engine.errors import TeascoutError

if TYPE_CHECKING:
    from edge.link.keys import Keys

pair = typer.Typer(
    name="pair",
    help="Keys for links off loopback. One side writes a pairing file, and the other accepts it.",
)
NameArgument = Annotated[str, typer.Argument(metavar="NAME")]
AddressOption = Annotated[
    str | None, typer.Option(metavar="ENDPOINT", help="Where it will reach this machine. [default: by host name]")
]
FileOption = Annotated[Path | None, typer.Option(metavar="FILE", help="The pairing file. [default: NAME.pair]")]


@pair.callback(invoke_without_command=True)
def explain(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


@pair.command()
def node(name: NameArgument, address: AddressOption = None, out: FileOption = None, state: StateOption = None) -> None:
    """On the dashboard: let a node deliver. Its records are stored under NAME, whatever it calls itself."""
    _admit("node", name, address or _by_host_name(DEFAULT_DASHBOARD), out, state)


@pair.command()
def subscriber(
    name: NameArgument, address: AddressOption = None, out: FileOption = None, state: StateOption = None
) -> None:
    """On a node: let a subscriber listen."""
    _admit("subscriber", name, address or _by_host_name(DEFAULT_ENDPOINT), out, state)


@pair.command()
def robot(
    address: Annotated[str, typer.Argument(metavar="ENDPOINT", help="Where the robot publishes.")],
    out: FileOption = None,
    state: StateOption = None,
) -> None:
    """On a node: make the keys for a robot that is another machine."""
    out = _new_file("robot", out)
    _keys(state).admit_robot(address, out)
    show(f"wrote {out}, a secret. The robot binds with its secret_key, and lets in only its node_key")


@pair.command()
def accept(file: Annotated[Path, typer.Argument(metavar="FILE")], state: StateOption = None) -> None:
    """On the node or subscriber: take the pairing file that the other side wrote."""
    from edge.link.keys import Ticket

    ticket = Ticket.load(file)
    _keys(state).accept(ticket)
    then = "Restart the node" if ticket.server == "dashboard" else f"Run `edge watch {ticket.address}`"
    show(f"paired as {ticket.name} with the {ticket.server} at {ticket.address}. {then}, and delete {file}")


@pair.command()
def revoke(name: NameArgument, state: StateOption = None) -> None:
    """Shut out a node or subscriber at once, or forget a pairing that was accepted here."""
    _keys(state).revoke(name)
    show(f"revoked {name}")


@pair.command("list")
def list_pairs(state: StateOption = None) -> None:
    """Who is let in here, and where this machine is let in."""
    keys = _keys(state)
    lines = [f"{role} {name} is let in" for role in ("node", "subscriber") for name in keys.allowed(role).values()]
    lines += [f"{ticket.name} here reaches the {ticket.server} at {ticket.address}" for ticket in keys.tickets()]
    for line in lines or [f"nothing is paired in {keys.path.parent}"]:
        show(line)


def _admit(role: str, name: str, address: str, out: Path | None, state: Path | None) -> None:
    out = _new_file(name, out)
    _keys(state).admit(role, name, address, out)
    show(f"wrote {out}, a secret, for {address}. Take it to the {role}, and there run: edge pair accept {out.name}")


def _new_file(name: str, out: Path | None) -> Path:
    out = out or Path(re.sub(r"[^\w-]", "_", name)[:50] + ".pair")
    if out.exists():
        raise TeascoutError(f"{out} exists already; delete it, or give another --out")
    return out


def _by_host_name(default: str) -> str:
    return default.replace("127.0.0.1", socket.gethostname())


def _keys(state: Path | None) -> "Keys":
    from edge.link.keys import Keys
    from edge.state import state_folder

    return Keys(state_folder(state))
