"""`edge diagnose`."""

import logging
import threading
from collections import Counter
from contextlib import closing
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
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each photo here, with its spots and their names drawn on.")
    ] = None,
    model: ModelOption = None,
    tiles: TilesOption = "auto",
    backend: BackendOption = Backend.AUTO,
    precision: PrecisionOption = None,
) -> None:
    """Diagnose photos. A bad file is named, and the rest go on."""
    with lean_start():
        from edge.capture.drawn import DrawnPhotos
        from edge.capture.photos import Photos
        from edge.messages import Composer, to_json
        from edge.pipeline import Pipeline
        from engine.diagnoser import Diagnoser

        drawn = DrawnPhotos(save) if save else None
        grid, diagnoser = tiles_from(tiles), Diagnoser(model, backend, precision)
    statuses: Counter[str] = Counter()
    errors = 0
    with diagnoser:
        composer, pipeline = Composer(diagnoser.bundle.id), Pipeline(Photos(paths), diagnoser, grid)
        with closing(pipeline.observations(threading.Event())) as observations:
            for photo in observations:
                if isinstance(photo, TeascoutError):
                    log.error("%s", photo)
                    errors += 1
                elif photo and photo.search:
                    diagnosis = diagnoser.examine(photo.search)
                    if drawn:
                        drawn.save(photo.moment.source, photo.picture.pixels, diagnosis)
                    message = composer.diagnosis(photo, diagnosis)
                    show(to_json(message) if as_json else diagnosis_line(message, numbered=False))
                    statuses[diagnosis.status] += 1
    if statuses.total() + errors > 1:
        log.info("%s", tally(statuses, errors))
    raise typer.Exit(1 if errors else 0)
