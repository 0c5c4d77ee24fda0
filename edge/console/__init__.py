"""The daemon's web page."""
