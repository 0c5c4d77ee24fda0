"""How near to the truth a centre must be. Confidence is the chance of that."""

REFERENCE_DIAGONAL_PX = 480  # errors are scaled to this, so that resolutions compare
HIT_PX = 5.0
