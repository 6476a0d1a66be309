"""Vocoders and neural codecs, each of which turns a genuine clip into a synthetic copy."""
