"""Levenberg–Marquardt on a Cauchy loss, with a unit normal prior on every parameter.

It goes one step at a time, so that the eye model can fit in the gaps between frames.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Errors = Callable[[np.ndarray], np.ndarray]  # (m, parameters) scores to (m, points, values)
MOST_STEPS, NUDGE = 60, 1e-6
DAMPINGS = np.array([0, 0.3, 3, 30, 300, 3e3, 1e5])[:, None, None]


class Step(NamedTuple):
    scores: np.ndarray
    cost: float
    curvature: np.ndarray  # the inverse of the scores' covariance


def minimise(errors: Errors, scores: np.ndarray, noise: float, knee: float) -> np.ndarray:
    previous = np.inf
    for _ in range(MOST_STEPS):
        scores, cost, _ = improve(errors, scores, noise, knee)
        if previous - cost < 1e-3:
            break
        previous = cost
    return scores


def improve(errors: Errors, scores: np.ndarray, noise: float, knee: float) -> Step:
    identity = np.eye(len(scores))
    found = errors(np.vstack([scores, scores + NUDGE * identity]))
    here = found[0]
    weights = 1 / noise / np.sqrt(1 + (here**2).sum(axis=1, keepdims=True) / knee**2)
    jacobian = ((found[1:] - here) * weights / NUDGE).reshape(len(scores), -1)
    gradient = jacobian @ (here * weights).ravel() + scores
    curvature = jacobian @ jacobian.T + identity
    steps = np.linalg.solve(curvature + DAMPINGS * identity, gradient[None, :, None])[..., 0]
    return Step(*best_of(errors, scores - steps, noise, knee), curvature)


def best_of(
    errors: Errors, trials: np.ndarray, noise: float, knee: float
) -> tuple[np.ndarray, float]:
    losses = np.log1p((errors(trials) ** 2).sum(axis=2) / knee**2).sum(axis=1)
    costs = (knee / noise) ** 2 * losses + (trials**2).sum(axis=1)
    return trials[costs.argmin()], float(costs.min())
