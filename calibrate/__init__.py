"""What is fitted after training. Nothing here needs torch."""

import engine  # noqa: F401  (it turns telemetry off, which has to come before ONNX Runtime loads)
