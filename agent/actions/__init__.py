"""Destinations that let another system act on a verdict. None of them can end a call."""
