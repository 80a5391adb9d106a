"""The model file."""

from engine.bundle.contents import Bundle, Calibration, Network

__all__ = ["Bundle", "Calibration", "Network"]
