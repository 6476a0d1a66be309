"""Puts the daemon under load and through faults, on loopback, and says whether it held."""
