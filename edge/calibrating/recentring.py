"""Whether one look may overrule what the check of the fit has found."""

import math
from collections.abc import Mapping

import numpy as np

from calibration.fit import TOLERANCE_DEG
from calibration.model import Calibration, Eye
from calibration.pairs import Pairs, Session
from calibration.refusal import Refused, layout_fault
from calibration.verdict import usual_miss_deg
from edge.calibrating.seat import Seat

MARGIN = 1.2  # times the tolerance; gaze may be this far off though nothing seems to have moved
ESTIMATES = 3  # and so many times its estimated error


def check_believable(
    worn: Calibration,
    seats: Mapping[Eye, Seat],
    pairs: Mapping[Eye, Pairs],
    tolerance_deg: float = TOLERANCE_DEG,
) -> None:
    """Raises Refused. `worn` has been corrected for the `seats`.

    Any eye and any stare can be shifted onto one target, so only the skin can tell that the look
    is another person's, or is at something else. Targets all over the view speak for themselves.
    """
    eyes = [eye for eye in worn.memories if pairs.get(eye) and seats[eye].state != "assumed"]
    if not eyes or not layout_fault(Session(pairs, worn.lens).target_rays()):
        return
    if strange := [eye for eye in eyes if seats[eye].state != "checked"]:
        raise Refused(
            "not_recognised",
            f"the {' and '.join(strange)} eye is not the calibration's, or the headset is far "
            "askew, which one look cannot mend; select the right wearer, or calibrate again",
        )
    if any(pairs.get(eye) for eye in worn.eyes.keys() - eyes):
        return
    off_deg = [usual_miss_deg(worn, eye, pairs[eye]) for eye in eyes]
    limits_deg = [
        max(
            MARGIN * tolerance_deg, ESTIMATES * math.hypot(worn.own_error_deg, seats[eye].error_deg)
        )
        for eye in eyes
    ]
    if np.greater(off_deg, limits_deg).all():
        raise Refused(
            "looked_elsewhere",
            f"the look was {min(off_deg):.0f}° from the target, and no slip explains that; look "
            "straight at it or, if you did, calibrate again",
        )
