"""Turns PyTorch checkpoints into ONNX model bundles."""
