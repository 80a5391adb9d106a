"""`edge evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from edge.cli.options import (
    BackendOption,
    BundleArgument,
    DataArgument,
    PrecisionOption,
    writable,
)
from edge.cli.terminal import show
from engine.errors import TeascoutError
from engine.runtime.precisions import Backend


def evaluate(
    bundle: BundleArgument,
    data: DataArgument,
    out: Annotated[
        Path | None, typer.Option(help="A folder, or a name that ends in .html or .json. Left out: BUNDLE's, here.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="test|val|train|all", help="Left out: the photos that were held out.")
    ] = None,
    robustness: Annotated[bool, typer.Option(help="Also score under occlusion, noise, blur and bad light.")] = True,
    backend: BackendOption = Backend.AUTO,
    precision: PrecisionOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report, and not a summary.")] = False,
) -> None:
    """Score a bundle as the node runs it. Writes one HTML page, and the same figures as JSON."""
    from calibrate.evaluation.corruptions import CORRUPTIONS
    from calibrate.evaluation.page import render_page, summary_lines
    from calibrate.evaluation.report import evaluate_bundle
    from calibrate.evaluation.selection import select_photos
    from engine.diagnoser import Diagnoser
    from engine.runtime.atomic import replacing

    out = out or Path(f"{bundle.stem}.report.html")
    named = out if out.suffix.lower() in (".html", ".json") else out / "report.html"
    page, figures = writable(named.with_suffix(".html")), named.with_suffix(".json")
    with Diagnoser(bundle, backend, precision) as diagnoser:
        photos = select_photos(diagnoser.bundle, data, split and split.lower())
        report, pictures = evaluate_bundle(diagnoser, photos, CORRUPTIONS if robustness else {})
    for path, text in ((figures, json.dumps(report, indent=1)), (page, render_page(report, pictures))):
        with replacing(path) as file:
            file.write(text.encode(errors="replace"))
    for line in [json.dumps(report)] if as_json else [*summary_lines(report), f"wrote {page} and {figures}"]:
        show(line)
    if photos.unreadable:
        raise TeascoutError(f"the scores are without {photos.unreadable} unreadable photos, named above")
