"""Gaze samples, their wire format, and serial and UDP senders and readers."""
