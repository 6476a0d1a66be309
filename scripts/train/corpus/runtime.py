"""ONNX Runtime on one core: stages run side by side instead."""

import onnxruntime


def session(model: bytes | str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # HiFi-GAN declares a fixed output length, and each run would warn
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
