"""The board's health, and telling systemd and Prometheus about the program's."""

import os
import shutil
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.errors import TeascoutError

THERMAL_ZONES = Path("/sys/class/thermal")
# A status field, and its metric with the factor to base units.
COUNTERS = {
    "frames": "frames",
    "dropped": "frames_dropped",
    "untracked": "frames_untracked",
    "errors": "errors",
    "reopened": "camera_reopenings",
    "findings": "findings",
    "views": "views",
    "pictures_dropped": "outbox_pictures_dropped",
    "records_dropped": "outbox_records_dropped",
}
GAUGES = {
    "fps": ("frames_per_second", 1),
    "camera_fps": ("camera_frames_per_second", 1),
    "frame_age_ms": ("frame_age_seconds", 1e-3),
    "latency_ms": ("latency_seconds", 1e-3),
    "backlog": ("outbox_backlog", 1),
    "rejected": ("outbox_rejected", 1),
    "subscribers": ("subscribers", 1),
    "temperature_c": ("temperature_celsius", 1),
    "free_disk_mb": ("free_disk_bytes", 1e6),
}
FLAGS = {
    "camera_state": ("camera_ok", "ok"),
    "dashboard": ("dashboard_connected", "connected"),
    "clock_ok": ("clock_ok", True),
}


def temperature_c(zones: Path = THERMAL_ZONES) -> float | None:
    """The hottest zone's."""
    readings = []
    for path in zones.glob("thermal_zone*/temp"):
        with suppress(OSError, ValueError, TypeError):  # a Jetson's zone cannot be read while its unit is off
            readings.append(int(path.read_bytes()) / 1000)
    return round(max(readings), 1) if readings else None


def free_disk_mb(folder: Path) -> int:
    """Of the disk that holds `folder`, or that would."""
    folder = folder.absolute()
    return shutil.disk_usage(next(filter(os.path.exists, (folder, *folder.parents)))).free // 10**6


def notify_systemd(*lines: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            manager.sendto(
                "\n".join(lines).encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address
            )


class Metrics:
    """Serves the latest status on loopback."""

    def __init__(self, port: int) -> None:
        import prometheus_client

        self.status: Mapping[str, Any] = {}
        registry = prometheus_client.CollectorRegistry()
        registry.register(self)
        try:
            self._server, _ = prometheus_client.start_http_server(port, "127.0.0.1", registry)
        except OSError as error:
            raise TeascoutError(f"cannot serve metrics on port {port} ({error.strerror}); give another") from None

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        status = self.status
        rows: list[tuple[Any, str, str, Any]] = []
        rows += [(CounterMetricFamily, field, name, status.get(field)) for field, name in COUNTERS.items()]
        rows += [
            (GaugeMetricFamily, f, name, status[f] * k) for f, (name, k) in GAUGES.items() if status.get(f) is not None
        ]
        rows += [(GaugeMetricFamily, f, name, status[f] == good) for f, (name, good) in FLAGS.items() if f in status]
        for family, field, name, figure in rows:
            if figure is not None:
                metric = family(f"teascout_{name}", f"From the status message's {field}.", labels=("node", "camera"))
                metric.add_metric((status["node"], status["camera"]), float(figure))
                yield metric

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
