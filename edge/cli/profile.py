"""`edge profile`."""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from edge.cli.options import BackendOption, JsonOption, ModelOption, PrecisionOption, TilesOption, tiles_from
from edge.cli.terminal import show
from engine.errors import BackendError
from engine.runtime.precisions import Backend, Precision

CHART_SUFFIXES = (".png", ".pdf")


def profile(
    model: ModelOption = None,
    backend: BackendOption = Backend.AUTO,
    precision: PrecisionOption = None,
    tiles: TilesOption = "auto",
    photos: Annotated[Path | None, typer.Option(help="Time these, not drawn 1080p frames.")] = None,
    runs: Annotated[int, typer.Option(min=1, max=100_000, help="Frames to time.")] = 100,
    warm_up: Annotated[int, typer.Option(min=0, max=100_000, help="Frames to run first.")] = 10,
    compare: Annotated[bool, typer.Option(help="Compare the precisions. On TensorRT this builds each once.")] = True,
    check: Annotated[
        bool, typer.Option("--check", help="Prove this board, and make its best precision the default.")
    ] = False,
    as_json: JsonOption = False,
    chart: Annotated[Path | None, typer.Option(dir_okay=False, help="Write a chart, as .png or .pdf.")] = None,
    trace: Annotated[Path | None, typer.Option(dir_okay=False, help="Write a Chrome trace.")] = None,
    latency_table: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also time narrowed networks, for `edge prune`.")
    ] = None,
) -> None:
    """Measure where a frame's time goes: by stage, by network, by layer and by precision."""
    if chart and chart.suffix.lower() not in CHART_SUFFIXES:
        raise typer.BadParameter(f"the name must end in {' or '.join(CHART_SUFFIXES)}", param_hint="--chart")

    from edge.cli.profile_tables import print_profile
    from engine.bundle import Bundle
    from engine.profiling.chart import draw_chart
    from engine.profiling.profile import run_profile
    from engine.profiling.stages import chrome_trace
    from engine.profiling.workload import Workload

    grid, bundle = tiles_from(tiles), Bundle.load(model)
    for file in filter(None, (chart, trace, latency_table)):
        file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="teascout-") as folder:
        workload = Workload.of_photos(photos, grid) if photos else Workload.drawn(Path(folder), grid)
        report, traces, usual_batches = run_profile(
            bundle, workload, backend, precision, warm_up=warm_up, runs=runs, compare=compare, check=check
        )
    if latency_table:
        from engine.profiling.latency import PRUNED_ROLES, measure_latency, save_tables

        ran_on = Backend(report["backend"]), Precision(report["precision"])
        tables = {role: measure_latency(bundle.networks[role], *ran_on, usual_batches[role]) for role in PRUNED_ROLES}
        save_tables(tables, latency_table)
    if as_json:
        show(json.dumps(report))
    else:
        print_profile(report)
    if chart:
        draw_chart(report, chart)
    if trace:
        trace.write_text(json.dumps(chrome_trace(traces)))
    if check and not report["check"]["passed"]:
        raise BackendError(f"the check failed: {'; '.join(report['check']['failures'])}")
