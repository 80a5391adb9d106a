"""`edge run`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from edge.cli.node_options import CameraNameOption, CameraOption, ConfigOption, StateOption
from edge.cli.options import ModelOption, PrecisionOption
from edge.cli.signals import stop_on_signal
from edge.cli.startup import lean_start
from edge.cli.terminal import counted, show, tally
from edge.link.endpoints import DEFAULT_DASHBOARD, DEFAULT_ENDPOINT
from engine.errors import TeascoutError
from engine.runtime.precisions import Backend


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def run(
    camera: CameraOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    bind: Annotated[str | None, _option("ENDPOINT", f"Where to publish. [default: {DEFAULT_ENDPOINT}]")] = None,
    wait_subscribers: Annotated[
        int | None, _option("N", "Hold the first frame until N have joined. From files they lose nothing.")
    ] = None,
    tiles: Annotated[
        str | None, _option("auto|1|COLSxROWS", "auto gives a photo one view, and covers a frame with tiles.")
    ] = None,
    gps: Annotated[
        str | None, _option("SOURCE", "gpsd, gpsd://HOST:PORT, a serial port, an NMEA log, or a fixed LAT,LON.")
    ] = None,
    dashboard: Annotated[
        str | None,
        _option(
            "ENDPOINT",
            "Where to deliver records, or none. Files are delivered only with this flag. "
            f"[default: the paired one, or {DEFAULT_DASHBOARD}]",
        ),
    ] = None,
    state: StateOption = None,
    max_fps: Annotated[float | None, _option("RATE", "Judge at most this many frames a second, to save power.")] = None,
    record: Annotated[Path | None, _option("DIR", "Keep a sample of plain frames here, for labelling.")] = None,
    save: Annotated[Path | None, _option("FILE.mp4", "Write a video with the spots and their names drawn on.")] = None,
    robot: Annotated[str | None, _option("ENDPOINT", "Where a robot publishes its position, row and pauses.")] = None,
    kind: Annotated[
        str | None, _option("patrol|fixed|upload", "[default: fixed with a fixed position, otherwise patrol]")
    ] = None,
    row: Annotated[str | None, _option("NAME", "The row that is in view.")] = None,
    started: Annotated[str | None, _option("TIME", "When a video began, as 2027-01-02T08:15:30+05:30.")] = None,
    metrics_port: Annotated[int | None, _option("N", "Serve Prometheus metrics on this port of loopback.")] = None,
    backend: Annotated[
        Backend | None,
        typer.Option(case_sensitive=False, help="auto is TensorRT where it works; tensorrt fails where it does not."),
    ] = None,
    precision: PrecisionOption = None,
    node_name: Annotated[str | None, _option("NAME", "The messages' `node`. [default: the host name]")] = None,
    camera_name: CameraNameOption = None,
    also: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any other setting; see docs/settings.md.")
    ] = None,
) -> None:
    """Diagnose a camera, a video or photos. Publish the results, and deliver findings to the dashboard."""
    flags = {name: flag for name, flag in locals().items() if flag is not None and name not in ("config", "also")}
    stop = stop_on_signal()

    with ExitStack() as stack:
        with lean_start():
            from edge.assembly import assembled
            from edge.node import Node
            from edge.settings import load_settings, parse_assignments

            flags = parse_assignments(also or []) | flags
            settings = load_settings(config, flags)
            parts = stack.enter_context(assembled(settings, frozenset(flags), stop))
        node = Node(parts, stop)
        node.run(settings.wait_subscribers, settings.drain_s)
    if node.statuses:
        found = f"{counted(node.findings, 'finding')} in {counted(node.views, 'view')}"
        show(f"{tally(node.statuses, node.errors)}; {found}")
    if node.undelivered and parts.courier:
        raise TeascoutError(
            f"{node.undelivered} records have not reached {parts.courier.address} ({parts.courier.trouble}); "
            f"they wait in {parts.state}, and the next run with --dashboard sends them"
        )
    has_failed = (node.errors and not parts.source.is_live) or parts.publisher.gave_up or parts.keeper.held
    raise typer.Exit(1 if has_failed else 0)
