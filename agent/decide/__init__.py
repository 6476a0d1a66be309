"""From raw scores to calibrated verdicts."""
