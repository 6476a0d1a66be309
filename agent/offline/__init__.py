"""Tools that work on recordings and need no PyTorch."""
