"""Ringtrue: detects cloned voices on phone calls."""
