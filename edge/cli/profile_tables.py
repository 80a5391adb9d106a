"""A profile as the terminal shows it."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

SLOWEST_LAYERS = 12


def print_profile(report: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"Model {report['model']} in {report['precision']} on {report['backend']}: {report['device']}")
    if jetson := report["jetson"]:
        clocks = ", ".join(f"{name} {clock['cur']} MHz" for name, clock in jetson["clocks_mhz"].items())
        pinned = "pinned" if jetson["clocks_pinned"] else "not pinned"
        console.print(f"{jetson['model']}, power mode {jetson['power_mode']}, clocks {pinned}: {clocks}")
    console.print(f"{report['input']}; {report['runs']} runs after {report['warm_up']} to warm up")

    stages = report["stages"]
    figures = [name.removesuffix("_ms") for name in stages["end_to_end"]]
    rows = ([stage, *(f"{ms:.3f}" for ms in times.values())] for stage, times in stages.items())
    console.print(_table(["Stage, ms", *figures], rows))
    memory = {"peak memory": report["peak_memory_mb"], "GPU memory": report["gpu_memory_mb"]}
    used = "".join(f"; {name} {mb:.0f} MB" for name, mb in memory.items() if mb is not None)
    console.print(f"{report['throughput_fps']} frames a second, one at a time{used}")

    rows = (
        [role, f"{own['inputs']:g}", f"{own['median_ms']:.3f}", f"{own['size_mb']:.1f}"]
        for role, own in report["networks"].items()
    )
    console.print(_table(["Network", "Levels or crops", "ms a frame", "MB"], rows))

    slowest = sorted(report["layers"], key=lambda layer: -layer["median_ms"])[:SLOWEST_LAYERS]
    rows = ([f"{one['network']}: {one['name']}", f"{one['median_ms']:.3f}", f"{one['share']:.1%}"] for one in slowest)
    console.print(_table([f"Slowest of {len(report['layers'])} layers", "ms", "Share"], rows))
    if report["precisions"]:
        _print_precisions(console, report["compared_on"], report["precisions"])
    if check := report.get("check"):
        scope = "" if report["compared_on"] == "tensorrt" else " on the CPU alone; TensorRT was not checked"
        console.print(f"Check {'passed' if check['passed'] else 'FAILED'}{scope}.")
        console.print(f"The default for this model on this device is now {check['default_precision']}.")


def _print_precisions(console: Console, backend: str, precisions: list[dict[str, Any]]) -> None:
    layouts = {"size_mb": ".1f", "median_ms": ".2f", "p99_ms": ".2f", "agreement": ".1%", "error": ".4f"}
    rows = (
        [str(row["precision"]), *("-" if row[name] is None else format(row[name], layouts[name]) for name in layouts)]
        for row in precisions
    )
    console.print(_table([f"On {backend}", "MB", "Median ms", "p99 ms", "Answers as FP32", "Error"], rows))
    for row in precisions:
        if note := row["failure"] or row["skipped"]:
            console.print(f"{row['precision']} {'failed' if row['failure'] else 'was skipped'}: {note}")


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    numbers = (Column(header, justify="right", no_wrap=True) for header in headers[1:])
    table = Table(Column(headers[0], overflow="fold"), *numbers, box=box.SIMPLE_HEAD, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    return table
