"""Capturing eye images from a new headset, and labelling them for training."""
