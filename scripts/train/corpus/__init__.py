"""Builds the training and test corpus. See docs/corpus.md."""
