"""Latency and accuracy, on the device and beside peers."""
