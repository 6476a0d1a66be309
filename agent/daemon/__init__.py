"""The long-running service: sources on one side, events on the other, and a pool of workers between."""
