"""From speech to raw scores, with ONNX models."""
