"""What both processes set for themselves."""

import logging
import sys

import cv2

SWITCH_INTERVAL_S = 0.0005  # Python's default lets one thread keep the lock for a whole frame


def tune_process() -> None:
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    cv2.setNumThreads(0)  # OpenCV's pool spins on cores that the other process needs
