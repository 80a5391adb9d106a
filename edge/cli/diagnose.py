"""`edge diagnose`."""

import logging
import threading
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from edge.cli.options import BackendOption, JsonOption, ModelOption, PrecisionOption, TilesOption, tiles_from
from edge.cli.startup import lean_start
from edge.cli.terminal import diagnosis_line, show, tally
from engine.errors import TeascoutError
from engine.runtime.precisions import Backend

log = logging.getLogger(__name__)


def diagnose(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", readable=False, help="Photos or folders.")],
    as_json: JsonOption = False,
    model: ModelOption = None,
    tiles: TilesOption = "auto",
    backend: BackendOption = Backend.AUTO,
    precision: PrecisionOption = None,
) -> None:
    """Diagnose photos. A bad file is named, and the rest go on."""
    with lean_start():
        from edge.capture.photos import Photos
        from edge.messages import Composer, to_json
        from edge.pipeline import Pipeline
        from engine.diagnoser import Diagnoser

        grid, diagnoser = tiles_from(tiles), Diagnoser(model, backend, precision)
    statuses: Counter[str] = Counter()
    errors = 0
    with diagnoser:
        photos = Photos(paths, partial(diagnoser.bundle.preprocessing.read, tiles=grid))
        composer = Composer(diagnoser.bundle.id)
        with closing(Pipeline(photos, diagnoser, grid).results(threading.Event())) as results:
            for result in results:
                if isinstance(result, TeascoutError):
                    log.error("%s", result)
                    errors += 1
                elif result:
                    message = composer.diagnosis(result)
                    show(to_json(message) if as_json else diagnosis_line(message, numbered=False))
                    statuses[result.diagnosis.status] += 1
    if statuses.total() + errors > 1:
        log.info("%s", tally(statuses, errors))
    raise typer.Exit(1 if errors else 0)
