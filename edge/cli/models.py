"""`edge models`."""

import json
from typing import Annotated

import typer

from edge.cli.options import JsonOption
from edge.cli.terminal import show
from edge.cli.train import require_train_extra


def models(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Only these.")] = None,
    classes: Annotated[int, typer.Option(min=2, max=1000, help="Count the networks with this many classes.")] = 6,
    as_json: JsonOption = False,
) -> None:
    """List what `edge train --arch` takes, with the parameters and multiply-adds of each."""
    require_train_extra()
    from train.networks.catalogue import describe, listed_architectures, missing_comparisons

    if not as_json:
        show(f"{'name':<40}{'parameters':>12}{'multiply-adds':>16}")
    for name in names or listed_architectures():
        row = describe(name, classes)
        show(json.dumps(row) if as_json else "{name:<40}{parameters:>12,}{macs:>16,}".format_map(row))
    if not names and not as_json:
        show("")
        show("Options combine, as in wavelitenet:fusions=2,attention=eca. timm:NAME takes any of timm's classifiers.")
        show(f"Of the papers' comparison networks, timm lacks {', '.join(missing_comparisons())}.")
