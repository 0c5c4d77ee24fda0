"""Runs pye3d for `benchmarks.eye_model`, in a Python of its own: it needs numpy 1.

Reads the focal length, the frame's size and the pupils as JSON, and writes its answers.
"""

import json
import sys
import time

import numpy as np
from pye3d.detector_3d import CameraModel, Detector3D


def main() -> None:
    job = json.load(sys.stdin)
    detector = Detector3D(CameraModel(job["focal_px"], tuple(job["size"])))
    frame = np.zeros(job["size"][::-1], np.uint8)  # only unsure pupils are searched for in it

    def play() -> list[list[float]]:
        answers = []
        for time_s, x, y, major, minor, angle_deg, confidence in job["pupils"]:
            ellipse = {"center": (x, y), "axes": (minor, major), "angle": angle_deg + 90}
            datum = {"ellipse": ellipse, "confidence": confidence, "timestamp": time_s}
            result = detector.update_and_detect(datum, frame)
            answers.append([*result["circle_3d"]["normal"], result["diameter_3d"]])
        return answers

    started_s = time.thread_time()
    answers = play()
    seconds = time.thread_time() - started_s
    if job["hindsight"]:
        detector.is_long_term_model_frozen = True
        answers = play()
    json.dump({"answers": answers, "seconds": seconds}, sys.stdout)


if __name__ == "__main__":
    main()
