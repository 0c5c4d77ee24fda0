"""Trackers for a webcam that sees the whole face."""
