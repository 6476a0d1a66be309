"""Scripts that build and measure the product. None of this is installed on a gateway."""

import agent  # noqa: F401 (it turns off ONNX Runtime's telemetry)
