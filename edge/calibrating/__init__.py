"""Calibration from files and cameras: markers, live sessions, wearers and slippage."""
