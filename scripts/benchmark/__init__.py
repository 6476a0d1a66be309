"""What the models, the legs and the commands cost. `scripts/bench` runs it."""
