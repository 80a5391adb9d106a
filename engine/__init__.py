"""Pixels to diagnosis."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from engine.errors import BackendError, BundleError, PictureError, TeascoutError

if TYPE_CHECKING:
    from engine.diagnoser import Diagnoser
    from engine.preprocessing.visushrink import denoise
    from engine.results import Diagnosis, Spot, Tile

# ONNX Runtime reports to Microsoft unless it finds this as it loads. Child processes inherit it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "BackendError",
    "BundleError",
    "Diagnoser",
    "Diagnosis",
    "PictureError",
    "Spot",
    "TeascoutError",
    "Tile",
    "denoise",
]

# Imported on first use: numba and ONNX Runtime take most of a second, and `edge --help` needs neither.
_HOMES = {
    "Diagnoser": "diagnoser",
    "Diagnosis": "results",
    "Spot": "results",
    "Tile": "results",
    "denoise": "preprocessing.visushrink",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'engine' has no attribute {name!r}")
    return getattr(import_module(f"engine.{_HOMES[name]}"), name)
