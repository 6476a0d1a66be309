"""Two calls to a daemon of its own, for a first look."""
