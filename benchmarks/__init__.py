"""Measurements, each a program of its own."""

import engine  # noqa: F401  (it turns telemetry off, which has to come before ONNX Runtime loads)
