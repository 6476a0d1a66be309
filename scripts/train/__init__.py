"""Builds the corpus and trains the default models."""
