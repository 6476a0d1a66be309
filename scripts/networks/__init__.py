"""The PyTorch networks, shared by training and export."""

BAND_HZ = (120.0, 3700.0)
"""The project's own models hear only what every telephone channel carries."""
