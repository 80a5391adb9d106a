"""The state of the machine, without which one timing cannot be compared with another."""

import re
from pathlib import Path
from typing import Any

from engine.runners.choice import JETSON_RELEASE

ROOT = Path("/")


def peak_memory_mb() -> float | None:
    """Linux only. `getrusage` would count the peak of the process that started this one."""
    peak = re.search(r"VmHWM:\s*(\d+) kB", _text(ROOT / "proc/self/status"))
    return round(int(peak[1]) * 1024 / 1e6, 1) if peak else None


def jetson_state(root: Path = ROOT) -> dict[str, Any] | None:
    """The board, its power mode and its clocks, from files that need no root; None on any other machine."""
    release = _text(root / JETSON_RELEASE)
    if not release:
        return None
    cpus = sorted(root.glob("sys/devices/system/cpu/cpufreq/policy*"))
    clocks = {f"cpu {cpu.name}": _clock(cpu, "scaling_", per_mhz=1000) for cpu in cpus}
    clocks |= {unit.name: _clock(unit, "", per_mhz=10**6) for unit in sorted(root.glob("sys/class/devfreq/*"))}
    return {
        "model": _text(root / "proc/device-tree/model"),
        "release": release.splitlines()[0].lstrip("# "),
        "power_mode": _power_mode(root),
        "clocks_mhz": clocks,
        # What `jetson_clocks` does. Otherwise the clocks follow the load, and so do the timings.
        "clocks_pinned": bool(cpus)
        and all(clock["min"] == clock["max"] for name, clock in clocks.items() if re.search("cpu|gpu", name)),
    }


def _power_mode(root: Path) -> str | None:
    mode = re.search(r"pmode:0*(\d+)", _text(root / "var/lib/nvpmodel/status"))
    if not mode:
        return None
    name = re.search(rf"(?m)^<\s*POWER_MODEL\s+ID={mode[1]}\s+NAME=([^\s>]+)", _text(root / "etc/nvpmodel.conf"))
    return f"{name[1]} ({mode[1]})" if name else mode[1]


def _clock(folder: Path, prefix: str, per_mhz: int) -> dict[str, int | None]:
    readings = {kind: _text(folder / f"{prefix}{kind}_freq") for kind in ("min", "cur", "max")}
    return {kind: int(reading) // per_mhz if reading.isdecimal() else None for kind, reading in readings.items()}


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""
