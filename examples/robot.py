"""Tells a robot what the wearer looks at: saves the part of the scene where gaze comes to rest.

On the headset:    gazed run --config headset.toml --console 8080
On this computer:  python examples/robot.py ADDRESS FOLDER [COUNT]
"""

import math
import sys
import time
from pathlib import Path

import cv2

from firmware_bridge import GazeClient

REST_S, REST_SHARE = 0.2, 0.03  # gaze rests if it stays within this share of the width so long
PATCH_PX = 160


def main(address: str, folder: str, count: str = "10") -> None:
    headset = GazeClient(address, clock=time.time)  # the clock of the robot's own sensors
    if not headset.status()["calibration"]["calibrated"]:
        print("Look at the marker, and slowly turn your head.")
        print(headset.calibrate()["message"])
    Path(folder).mkdir(parents=True, exist_ok=True)
    saved, rest, since_s = 0, None, math.inf
    for frame in headset.frames():
        if frame.gaze is None:
            rest = None
        elif rest is None or math.dist(frame.gaze, rest) > REST_SHARE * frame.size[0]:
            rest, since_s = frame.gaze, frame.time_s
        elif frame.time_s - since_s >= REST_S:
            since_s, saved = math.inf, saved + 1  # once for each rest
            patch = cv2.getRectSubPix(frame.pixels, (PATCH_PX, PATCH_PX), frame.gaze)
            cv2.imwrite(str(Path(folder, f"{frame.time_s:.3f}.png")), patch)
            headset.annotate("picked", frame.time_s, frame=frame.number)
            print("At {:.3f} s the wearer looked at {:.0f}, {:.0f}".format(frame.time_s, *rest))
            if saved >= int(count):
                return


if __name__ == "__main__":
    try:
        main(*sys.argv[1:]) if 3 <= len(sys.argv) <= 4 else sys.exit(__doc__)
    except (ValueError, OSError) as error:
        sys.exit(str(error))
