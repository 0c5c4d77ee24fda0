"""Says what is known of a calibration whose reference points are older than the recording."""

import math

import numpy as np

from calibration.model import Calibration
from edge.recording.pupil_core import PupilCoreRecording
from edge.recording.pupil_references import StoredPoints, first_eyeballs

MOVED_RADII = 0.1  # two fits of an eyeball that has not moved differ by less


def carried_over(
    calibration: Calibration, points: StoredPoints, recording: PupilCoreRecording
) -> Calibration:
    """Its note stays with its figures, wherever they are shown."""
    now, shifts_px, moved_radii = first_eyeballs(recording.folder), {}, []
    for eye in calibration.eyes.keys() & points.eyeballs.keys() & now.keys():
        shift_px = (now[eye] - points.eyeballs[eye]) * points.eye_sizes[eye]
        moved_radii.append(float(np.hypot(*shift_px)) / calibration.eyes[eye].radius_px)
        if moved_radii[-1] > MOVED_RADII:
            shifts_px[eye] = shift_px
    if shifts_px:
        since = (
            "Capture's eye model shows that the headset has moved since, by about "
            f"{math.degrees(max(moved_radii)):.0f}° of gaze. The calibration was shifted to "
            "match, but gaze may still be off by as much."
        )
    elif moved_radii:
        since = "Capture's eye model shows no large slip since, but gaze may be some degrees off."
    else:
        since = "Nothing shows whether the headset has moved since, so gaze may be far off."
    age_s = recording.start_ns / 1e9 - points.rows[-1, 0]
    age = f"{age_s / 60:.0f} minutes" if age_s >= 120 else f"{age_s:.0f} seconds"
    note = (
        f"Not checked for this recording: the points are {age} older than its video, and the "
        f"figures are of that moment, with the pupils that Capture found then. {since}"
    )
    assert calibration.quality is not None
    quality = calibration.quality.model_copy(update={"notes": (note, *calibration.quality.notes)})
    return calibration.shifted(shifts_px).model_copy(update={"quality": quality})
