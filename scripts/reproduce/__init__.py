"""Reproductions of the two papers that Ringtrue builds on. See docs/papers.md."""
