"""Data sets, networks, losses and the training loop."""
