"""How often a live source reads what has come. Waking costs far more than a packet does."""

READ_S = 0.1
"""While any leg is listening. A leg works in steps of this length."""
RESTING_READ_S = 0.4
