"""`edge backup`, `edge password` and `edge send`. Each is safe while the dashboard runs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from edge.cli.dashboard import require_extra
from edge.cli.node_options import StateOption
from edge.cli.terminal import show
from engine.errors import TeascoutError


def backup(
    out: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder.")], state: StateOption = None
) -> None:
    """Copy the dashboard's records, photos, keys, password and bundles, as they are at one moment."""
    require_extra()

    from edge.dashboard.backup import back_up
    from edge.state import state_folder

    back_up(state_folder(state), out)
    show(f"wrote {out}, which holds secrets. To restore it, copy it back and give it as --state")


def password(state: StateOption = None) -> None:
    """Set the password that the pages ask for off loopback. It is asked for, or read from standard input."""
    require_extra()

    from edge.dashboard.login import set_password
    from edge.state import state_folder

    if sys.stdin.isatty():
        try:
            chosen = typer.prompt("New password", hide_input=True, confirmation_prompt=True, err=True)
        except typer.Abort:
            raise TeascoutError("the password is as it was") from None
    else:
        chosen = sys.stdin.readline().rstrip("\r\n")
    set_password(state_folder(state), chosen)
    show("the password is set, and everyone has to log in again")


def send(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A bundle, or `starter`.")],
    nodes: Annotated[list[str] | None, typer.Argument(metavar="NODE...", help="As the Nodes page names them.")] = None,
    to_all: Annotated[bool, typer.Option("--all", help="Every node that the dashboard knows.")] = False,
    camera_name: Annotated[str | None, typer.Option(metavar="NAME", help="Only this camera of each.")] = None,
    state: StateOption = None,
) -> None:
    """On the dashboard's machine: have nodes switch to a bundle. Those that are away get it when they return."""
    require_extra()

    from edge.dashboard import rollout
    from edge.dashboard.database import opened_database
    from edge.dashboard.store import Store
    from edge.delivery.protocol import MAX_BUNDLE_BYTES
    from edge.state import state_folder
    from engine.bundle.contents import STARTER

    path = STARTER if str(bundle) == "starter" and not bundle.is_file() else bundle
    with opened_database(state_folder(state)) as engine, path.open("rb") as file:
        store = Store(engine)
        with store.reading() as connection:
            known = [one for one in rollout.known_cameras(connection) if camera_name in (None, one[1])]
        names = sorted({node for node, _ in known})
        cameras = [one for one in known if to_all or one[0] in (nodes or ())]
        if (strangers := sorted(set(nodes or ()) - set(names))) or not cameras:
            why = (
                f"no node named {strangers[0]} has reached this dashboard" if strangers else "name nodes, or give --all"
            )
            raise TeascoutError(f"{why}; it knows {', '.join(names) or 'none'}")
        held = rollout.add_bundle(store, file.read(MAX_BUNDLE_BYTES + 1), path.name)
        rollout.order(store, held.sha256, cameras)
    chosen = ", ".join(sorted({node for node, _ in cameras}))
    show(f"model {held.model} is on its way to {chosen}; the Nodes page shows how far it has got")
