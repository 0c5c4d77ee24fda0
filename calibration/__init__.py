"""Camera models, gaze maps and their quality, as functions over arrays."""
