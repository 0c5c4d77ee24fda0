"""Settles the iris's width on its edge, which a small network only estimates."""

import math

import cv2
import numpy as np

from edge.tracking.eye.views import NO_MAP

RAYS, STEPS = 32, 25
REACH = 0.42  # the logarithm of the radius, to each side of the expected edge
DOUBT = 0.3  # in the same units: how far off the network usually is at worst
LEAST_RAYS = 2.0  # one ray alone may have met a lash
LEAST_RISE = 1.5  # in grey levels; below this, the network's width counts as much as the edge

_LOG_RADII = np.linspace(-REACH, REACH, STEPS, dtype=np.float32)
_TURNS = np.exp(2j * np.pi * np.arange(RAYS) / RAYS).astype(np.complex64)
_SAMPLES = (np.exp(_LOG_RADII)[:, None] * _TURNS)[..., None].view(np.float32)
_PRIOR = np.exp(-0.5 * (_LOG_RADII[2:-2] / DOUBT) ** 2)
_DOUBLED = (_TURNS**2)[:, None].view(np.float32)
_MOMENTS = np.column_stack([np.ones_like(_PRIOR), _LOG_RADII[2:-2]])


def limbus_factor(view: np.ndarray, depths: np.ndarray, to_view: np.ndarray, pupil: float) -> float:
    """By how much the iris is wider than the ellipse that `to_view` makes of the unit circle.

    `depths` covers the view at half its size, and is 1 or more where the lids are well out of the
    way. `pupil` is the pupil's width over the iris's.
    """
    places = cv2.transform(_SAMPLES, to_view)
    rays = cv2.remap(view, places, NO_MAP, cv2.INTER_LINEAR)
    clear = cv2.remap(depths, places[2:-2] * 0.5 - 0.25, NO_MAP, cv2.INTER_LINEAR)
    clear = np.minimum(np.maximum(clear, 0), 1)
    rises = np.sqrt(cv2.subtract(rays[4:], rays[:-4]).astype(np.float32)) * clear  # mutes glints

    # The two sides that the lids leave free are fitted apart, so a wrong centre does no harm.
    free = complex(*clear.sum(0).dot(_DOUBLED).tolist())
    along = (_TURNS * free.conjugate() ** 0.5).real > 0
    sides = np.array([along, ~along], np.float32)
    profiles = sides.dot(rises.T) / (sides.dot(clear.T) + LEAST_RAYS) * _PRIOR
    inside_pupil = int((math.log(1.25 * pupil + 0.17) + REACH) / (2 * REACH) * (STEPS - 1)) - 2
    profiles[:, : max(0, inside_pupil)] = 0
    wider = trusts = 0.0
    for profile in profiles:
        peak = max(profile.tolist())
        weight, moment = np.maximum(profile - 0.75 * peak, 0).dot(_MOMENTS).tolist()
        trust = peak**4 / (peak**4 + LEAST_RISE**2)
        wider, trusts = wider + trust * math.expm1(moment / (weight + 1e-6)), trusts + trust
    return 1 + wider / max(trusts, 1)
