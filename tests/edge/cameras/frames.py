import cv2
import numpy as np

from edge.cameras.settings import CameraSettings
from edge.sources.cameras import open_camera


def camera(source, colour=False, **settings):
    return open_camera(CameraSettings(source=source, **settings), colour)


def next_frame(camera):
    for _ in range(300):
        if frame := camera.read(0.1):
            return frame
    raise AssertionError("no frame came")


def picture(level, width=64, height=48):
    """Noise whose mean tells which frame it is."""
    noise = np.random.default_rng(level).integers(-8, 9, (height, width))
    return (level + noise).clip(0, 255).astype(np.uint8)


def jpeg(level):
    return cv2.imencode(".jpg", picture(level))[1].tobytes()


def write_video(path, count=20, fps=50, codec="MJPG"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), fps, (64, 48))
    for index in range(count):
        writer.write(cv2.cvtColor(picture(20 + 4 * index), cv2.COLOR_GRAY2BGR))
    writer.release()
    return path
