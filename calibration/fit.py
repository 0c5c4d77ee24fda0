"""Calibrating, validating and recentring from pairs."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from calibration.eyeball import EyeMap, fit_eye, residuals_deg
from calibration.lens import Lens
from calibration.model import Calibration, Eye, MountedCamera, Quality, RigName
from calibration.pairs import Knots, Pairs, Session
from calibration.quality import measure
from calibration.refusal import (
    MIN_FOLLOWED_SHARE,
    MIN_SEEN_SHARE,
    Refused,
    layout_fault,
    not_following,
    rarely_seen,
)

TOLERANCE_DEG = 2.5
MAX_FOLDS = 30  # with more targets than this, several are left out at a time
FEW_TARGETS = 7  # below this, a corner that is left out lies far outside the rest
ASSUMED_FOV_DEG = 70.0
STRAY_SHARE = 0.01  # of marker positions, on each side: a false one must not set the scale
MAX_RECENTRE_DEG = 25.0
STRAY = 1.6  # times the tolerance, for one of few targets once it is left out
CLEAN = 0.4  # the same, for the error of a brief sweep, whose map can bend to a glance
# The same, for the geometric mean of the worst errors in the fit and left out of it
BENT_BESIDE_A_STRAY, BENT = 0.64, 0.76


def calibrate(
    pairs: Mapping[Eye, Pairs],
    lens: Lens | None,
    views: Mapping[Any, MountedCamera] | None = None,
    tolerance_deg: float = TOLERANCE_DEG,
    swept: bool = False,
    rig: RigName = "headset",
) -> Calibration:
    """Fits every eye that followed the targets, and scores each target left out in turn.

    A target that the map misses by more than `tolerance_deg` was not followed. Raises Refused
    when no eye is good enough. Without a lens, errors are given in pixels only.
    """
    views, lens_known = dict(views or {}), lens is not None
    if lens is None:
        lens = _assumed_lens(pairs, views.get("scene"))
    else:
        lens = lens.rescaled(views.setdefault("scene", MountedCamera(size=lens.resolution)).size)
    session = Session(pairs, lens, swept)
    swept = swept or bool(session.swept.all())
    if fault := layout_fault(session.target_rays(), swept):
        raise fault

    fits, faults = {}, []
    for eye in session.pairs:
        try:
            fits[eye] = _fit_with_folds(session, eye, tolerance_deg)
        except Refused as refusal:
            faults.append(refusal)
    if not fits:
        raise faults[0]
    whole, *folds = (
        Calibration(
            eyes=dict(zip(fits, maps, strict=True)),
            lens=lens,
            lens_known=lens_known,
            rig=rig,
            views={name: view for name, view in views.items() if name in (*fits, "scene")},
        )
        for maps in zip(*fits.values(), strict=True)
    )
    quality = measure(session, [folds[n % MAX_FOLDS] for n in range(session.target_count)])
    # The fit saw only each target's median, which hides an eye that was elsewhere half the time.
    far = [it.error_deg > 2 * tolerance_deg for it in quality.targets if it.error_deg is not None]
    if len(far) >= FEW_TARGETS and np.mean(far) > 1 - MIN_FOLLOWED_SHARE:
        detail = f"is over {2 * tolerance_deg:g}° off at {np.mean(far):.0%} of the targets"
        raise not_following(" and ".join(fits), detail)
    brief = swept and session.target_count < FEW_TARGETS
    if brief and (off_deg := whole.degrees_off(quality)) > CLEAN * tolerance_deg:
        detail = f"the sweep is {off_deg:.1f}° off, and too short to tell why; take ten seconds"
        raise Refused("too_brief", detail)
    notes = [f"One eye is left out ({fault})." for fault in faults]
    if session.target_count < FEW_TARGETS:
        notes.append("With so few targets, leaving one out overstates the error; validate it.")
    return whole.model_copy(update={"quality": quality.model_copy(update={"notes": tuple(notes)})})


def validate(calibration: Calibration, pairs: Mapping[Eye, Pairs], swept: bool = False) -> Quality:
    """Scores a calibration on pairs that it was not fitted to."""
    session = Session(_calibrated(calibration, pairs), calibration.lens, swept)
    return measure(session, [calibration] * session.target_count)


def recentre(
    calibration: Calibration,
    pairs: Mapping[Eye, Pairs],
    in_use: Container[Eye] | None = None,
    tolerance_deg: float = TOLERANCE_DEG,
    steady_share: float = MIN_FOLLOWED_SHARE,
) -> Calibration:
    """Moves each eyeball in its image so that gaze meets the marker again. One look is enough.

    Every calibrated eye, or each of those `in_use`, must be seen: one that was left where it is
    would drag gaze off the marker. It must then stay within `tolerance_deg` of the marker for
    `steady_share` of the time.
    """
    seen, shifts_px = _calibrated(calibration, pairs), {}
    for name, eye in calibration.eyes.items():
        if name in seen:
            shifts_px[name] = _slip_px(
                name, eye, seen[name], calibration.lens, tolerance_deg, steady_share
            )
        elif in_use is None or name in in_use:
            raise Refused("other_eye", f"the {name} eye is calibrated too, and has no samples")
    return calibration.shifted(shifts_px)


def _calibrated(calibration: Calibration, pairs: Mapping[Eye, Pairs]) -> dict[Eye, Pairs]:
    if usable := {eye: rows for eye, rows in pairs.items() if rows and eye in calibration.eyes}:
        return usable
    eyes = " and ".join(calibration.eyes)
    raise Refused("other_eye", f"there are no samples of the calibrated eye ({eyes})")


def _assumed_lens(pairs: Mapping[Eye, Pairs], scene: MountedCamera | None) -> Lens:
    """An ordinary camera or, with no frame size either, one that the targets span by 50 degrees."""
    if scene:
        return Lens.from_fov(scene.size, ASSUMED_FOV_DEG)
    targets_px = np.concatenate([rows.target_px for rows in pairs.values()])
    low, high = np.quantile(targets_px, (STRAY_SHARE, 1 - STRAY_SHARE), axis=0, method="nearest")
    width, height = np.clip(low + high, 1, 100_000).astype(int).tolist()
    return Lens.pinhole((width, height), max(np.hypot(*(high - low)), 1.0), (low + high) / 2)


def _check_seen(eye: Eye, rows: Pairs) -> None:
    if (share := rows.seen.mean()) < MIN_SEEN_SHARE:
        raise rarely_seen(eye, f"in {share:.0%} of the samples")


def _fit_with_folds(session: Session, eye: Eye, tolerance_deg: float) -> list[EyeMap]:
    """The map of all targets, then one for each fold left out."""
    _check_seen(eye, session.pairs[eye])
    knots = session.knots(eye)
    if layout_fault(knots.rays):
        raise rarely_seen(eye, f"at {len(set(knots.target))} of {session.target_count} targets")
    whole = fit_eye(knots.pupil_px, knots.rays, tolerance_deg)
    fitted_deg = residuals_deg(whole, knots.pupil_px, knots.rays)
    _check_followed(eye, knots, fitted_deg, tolerance_deg)

    maps, errors_deg = [whole], np.zeros(len(knots.rays))
    for fold in range(min(session.target_count, MAX_FOLDS)):
        out = knots.target % MAX_FOLDS == fold
        if np.count_nonzero(~out) < 3:
            raise Refused("too_few_targets", "the sweep was too short; take about ten seconds")
        maps.append(fit_eye(knots.pupil_px[~out], knots.rays[~out], tolerance_deg))
        errors_deg[out] = residuals_deg(maps[-1], knots.pupil_px[out], knots.rays[out])
    if len(knots.rays) < FEW_TARGETS:
        _check_unbent(eye, fitted_deg, errors_deg, tolerance_deg)
    typical_deg = float(np.median(errors_deg))
    if len(set(knots.target)) >= FEW_TARGETS and typical_deg > 2 * tolerance_deg:
        raise not_following(eye, f"misses targets left out of the fit by {typical_deg:.1f}°")
    # Two sound eyes get near-equal weights, which cancels their convergence on near things.
    weight = 1 / (1 + typical_deg**2) ** 2
    return [eye_map.model_copy(update={"weight": weight}) for eye_map in maps]


def _check_followed(eye: Eye, knots: Knots, errors_deg: np.ndarray, tolerance_deg: float) -> None:
    followed = errors_deg <= tolerance_deg
    if followed.mean() < MIN_FOLLOWED_SHARE or layout_fault(knots.rays[followed]):
        missed = 1 - followed.mean()
        raise not_following(eye, f"is over {tolerance_deg:g}° off at {missed:.0%} of the targets")


def _check_unbent(
    eye: Eye, fitted_deg: np.ndarray, left_out_deg: np.ndarray, tolerance_deg: float
) -> None:
    """With few targets the map bends to a missed one, and hides most of its error.

    A sound corner may be far off once it is left out. But then it is the only one, and the whole
    map fits closely.
    """
    strays = np.count_nonzero(left_out_deg > STRAY * tolerance_deg)
    bend = np.sqrt(fitted_deg.max() * left_out_deg.max()) / tolerance_deg
    if strays > 1 or bend > (BENT_BESIDE_A_STRAY if strays else BENT):
        detail = f"missed a target: one lies {left_out_deg.max():.0f}° from where the rest put it"
        raise not_following(eye, detail)


def _slip_px(
    name: Eye, eye: EyeMap, rows: Pairs, lens: Lens, tolerance_deg: float, steady_share: float
) -> np.ndarray:
    _check_seen(name, rows)
    rows = rows[rows.seen]
    rays = lens.rays(rows.target_px)
    shift_px = np.median(rows.pupil_px - eye.pupils_px(rays), axis=0)
    errors_deg = residuals_deg(eye.shifted(shift_px), rows.pupil_px, rays)
    if (steady := np.mean(errors_deg <= tolerance_deg)) < steady_share:
        raise not_following(name, f"rested on the marker for {steady:.0%} of the time")
    if (slip_deg := np.median(residuals_deg(eye, rows.pupil_px, rays))) > MAX_RECENTRE_DEG:
        raise Refused(
            "slipped_too_far",
            f"the {name} eye is {slip_deg:.0f}° off; look at the marker, or calibrate again",
        )
    return shift_px
