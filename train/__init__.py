"""Networks and their training: the only package that uses torch."""

import engine  # noqa: F401  (it turns telemetry off, which has to come before ONNX Runtime loads)
