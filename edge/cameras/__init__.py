"""Sources of timestamped frames."""

from edge.cameras.sources import open_camera

__all__ = ["open_camera"]
