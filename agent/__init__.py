"""Ringtrue: detects cloned voices on phone calls."""

import os

# ONNX Runtime reports its use to Microsoft unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# NumPy's arrays here are small, and its threads, one for each core, would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
