"""Quantizing and verifying models, and putting them on a headset."""
