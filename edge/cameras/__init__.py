"""Sources of timestamped frames."""
