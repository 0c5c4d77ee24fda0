"""The report's lanes for the eye model."""

from edge.recording import charts
from edge.recording.eye_traces import EyeTrace
from firmware_bridge.sample import Eye

LANES = (
    ("Eye yaw", "yaw_deg", "°"),
    ("Eye pitch", "pitch_deg", "°"),
    ("Eye speed", "speed_deg_s", "°/s"),
    ("Pupil diameter, cleaned", "pupil_clean_mm", "mm"),
)


def eye_lanes(traces: dict[Eye, EyeTrace], axis_s: charts.Axis) -> str:
    times_s = {eye: trace.time_s for eye, trace in traces.items()}
    return "".join(
        charts.trace(
            title,
            times_s,
            axis_s,
            {eye: getattr(it, field) for eye, it in traces.items()},
            unit,
            downwards=field == "pitch_deg",
        )
        for title, field, unit in LANES
    )
