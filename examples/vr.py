"""Calibrates a headset that has no scene camera on targets of its own, and then follows gaze.

On the headset:    gazed run --eye RIGHT --eye LEFT --console 8080
On this computer:  python examples/vr.py ADDRESS [SECONDS]
"""

import math
import sys
from collections.abc import Iterator

from firmware_bridge import GazeClient

Point = tuple[float, float, float]  # millimetres from between the eyes: right, down and forward
GRID = [(0, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0)]


def draw(point_mm: Point) -> None:
    """Replace this: put a small dot there, fixed to the head, and return once it shows."""
    print("target", *point_mm, flush=True)


def targets() -> Iterator[Point]:
    for right, down in GRID:
        draw(point_mm := (600.0 * right, 450.0 * down, 2000.0))
        yield point_mm


def main(address: str, seconds: str = "10") -> None:
    headset = GazeClient(address)
    print(headset.calibrate(targets())["message"])
    end_s = math.inf
    for time_s, sample in headset.samples():
        end_s = min(end_s, time_s + float(seconds))
        if time_s > end_s:
            return
        if sample.gaze_x is not None and sample.gaze_y is not None:
            x, y = (sample.gaze_x - 499.5) / 500, (sample.gaze_y - 499.5) / 500  # at z = 1
            right, down = math.atan(x), math.atan2(y, math.hypot(x, 1))
            print(f"gaze {math.degrees(right):.2f} {math.degrees(down):.2f}")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else sys.exit(__doc__)
    except (ValueError, OSError) as error:
        sys.exit(str(error))
