"""Pupil's two detectors on one eye of a recording, for `benchmarks.processing`.

It runs in a Python of its own, since pye3d needs numpy 1, and prints its wall and CPU seconds.
"""

import csv
import sys
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from pupil_detectors import Detector2D
from pye3d.detector_3d import CameraModel, Detector3D


def main() -> None:
    folder, eye, count, focal_px = sys.argv[1:]
    cv2.setNumThreads(1)
    in_2d, in_3d = Detector2D(), Detector3D(CameraModel(float(focal_px), (192, 192)))
    video = Path(folder, f"{eye}.mkv").read_bytes()
    with Path(folder, f"{eye}_frames.csv").open() as file:
        frames = list(islice(csv.DictReader(file), int(count)))
    started_s, cpu_s = time.monotonic(), time.process_time()
    for frame in frames:
        jpeg = np.frombuffer(video, np.uint8, int(frame["size"]), int(frame["offset"]))
        pixels = cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)
        datum = in_2d.detect(pixels) | {"timestamp": int(frame["capture_ns"]) / 1e9}
        in_3d.update_and_detect(datum, pixels)
    print(time.monotonic() - started_s, time.process_time() - cpu_s)


if __name__ == "__main__":
    main()
