"""What runs on the headset."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge.tracking.eye.tracker import EyeTracker

__all__ = ["EyeTracker"]
__version__ = "0.5.1"


def __getattr__(name: str) -> object:
    # Lazy, so that commands which track nothing load neither OpenCV nor ONNX Runtime.
    if name == "EyeTracker":
        from edge.tracking.eye.tracker import EyeTracker

        return EyeTracker
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
