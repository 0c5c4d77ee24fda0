"""A known eye, seen through a mirrored and turned camera, and pairs made from it."""

import cv2
import numpy as np

from calibration.eyeball import EyeMap
from calibration.lens import Lens
from calibration.pairs import Pairs

LENS = Lens.from_fov((1280, 720), 90)
NINE = [(x, y) for y in (190, 360, 530) for x in (390, 640, 890)]
FIVE = NINE[::2]
HZ = 100


def true_eye(turn_deg=30.0, mirrored=True, yaw=0.3):
    cosine, sine = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    to_ball = np.array([[cosine, sine], [-sine, cosine]]) * [-1 if mirrored else 1, 1] / 60
    to_scene = cv2.Rodrigues(np.array([-0.4, yaw, 0.0]))[0]
    return EyeMap(
        centre_px=(96, 96), to_ball=to_ball.tolist(), perspective=0.05, to_scene=to_scene.tolist()
    )


def pairs_along(target_px, eye=None, noise_px=0.05, looked_px=None):
    count = len(target_px)
    rays = LENS.rays(target_px if looked_px is None else looked_px)
    pupil_px = (eye or true_eye()).pupils_px(rays)
    pupil_px += np.random.default_rng(0).normal(0, noise_px, (count, 2))
    return Pairs(np.arange(count) / HZ, pupil_px, np.ones(count), target_px)


def held(points, seconds=1.0):
    return np.repeat(np.array(points, float), round(seconds * HZ), axis=0)


def sweep_px(time_s):
    return [640, 360] + [220, 150] * np.sin(2 * np.pi * time_s[:, None] / [4.7, 3.3])
