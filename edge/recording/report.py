"""A recording as one HTML page that needs no network and shows no camera image."""

import json
from collections.abc import Sequence
from datetime import datetime, timezone
from html import escape
from pathlib import Path
from string import Template

from edge.recording import charts
from edge.recording.contents import Recording
from edge.recording.eye_plots import eye_lanes
from edge.recording.study import Study
from edge.recording.summary import Summary, accuracy_of
from edge.tracking.events import Event

MAX_LISTED = 500
_PAGE = Path(__file__).with_name("report.html")


def page(summary: Summary, study: Study | None = None) -> str:
    recording = summary.recording
    started = datetime.fromtimestamp(recording.start_unix_ns / 1e9, timezone.utc)
    minutes, seconds = divmod(round(summary.duration_s, 1), 60)
    axis_s = min(summary.span_s[0], 0.0), max(summary.span_s[1], 0.001)
    fixations, blinks = summary.events_of("fixation"), summary.events_of("blink")
    return Template(_PAGE.read_text("utf-8")).substitute(
        name=escape(recording.folder.resolve().name),
        when=f"{started:%Y-%m-%d %H:%M:%S} UTC, {minutes:.0f} min {seconds:.1f} s",
        quality=charts.table([*summary.quality().items()]),
        events=charts.table([*summary.event_counts().items()]),
        cameras=charts.table([*summary.cameras().items()]),
        axis_s=json.dumps(axis_s),
        lanes=_lanes(summary, axis_s),
        heat_map=charts.heat_map(summary.gaze_px, recording.scene_size),
        histograms=charts.histogram("Fixation durations", _durations_ms(fixations), 50)
        + charts.histogram("Blink durations", _durations_ms(blinks), 25),
        surfaces=(study or Study(recording)).html(),
        lists=_lists(summary),
        info=escape(json.dumps(recording.info, indent=2, ensure_ascii=False)),
    )


def _durations_ms(events: list[Event]) -> list[float]:
    return [event.duration_ns / 1e6 for event in events]


def _lanes(summary: Summary, axis_s: charts.Axis) -> str:
    seconds, times_s = summary.recording.seconds, summary.times_s

    def spans(title: str, *kinds: str) -> str:
        events = summary.events_of(*kinds)
        spans_s = [(seconds(e.onset_ns), seconds(e.onset_ns + e.duration_ns)) for e in events]
        return charts.spans(title, kinds[0], spans_s, axis_s)

    (x, y), (left, right) = summary.gaze_px.T, summary.pupils_px.T
    return (
        charts.trace("Gaze x", times_s, axis_s, {"": x})
        + charts.trace("Gaze y", times_s, axis_s, {"": y}, downwards=True)
        + eye_lanes(summary.eyes, axis_s)
        + charts.trace("Pupil diameter", times_s, axis_s, {"left": left, "right": right})
        + spans("Fixations", "fixation")
        + spans("Blinks and closures", "blink", "closure")
        + charts.marks("Annotations", _annotations(summary.recording), axis_s)
        + charts.marks("Calibrations", _calibrations(summary.recording), axis_s)
    )


def _annotations(recording: Recording) -> list[tuple[float, str]]:
    notes = recording.annotations()
    return [(recording.seconds(note.time_ns), str(note.details.get("label"))) for note in notes]


def _calibrations(recording: Recording) -> list[tuple[float, str]]:
    labels = []
    for number, (time_ns, calibration) in enumerate(recording.calibration_changes(), start=1):
        label = f"calibration {number}" if calibration else "none"
        if calibration and calibration.quality:
            label += f", accuracy {accuracy_of(calibration.quality)}"
        labels.append((recording.seconds(time_ns), label))
    return labels


def _lists(summary: Summary) -> str:
    def time(time_ns: int) -> str:
        return f"{summary.recording.seconds(time_ns):.3f}"

    def timing(event: Event) -> tuple[str, str]:
        return time(event.onset_ns), f"{event.duration_ns / 1e6:.0f}"

    notes = [(f"{time_s:.3f}", label) for time_s, label in _annotations(summary.recording)]
    blinks = [(*timing(e), e.kind) for e in summary.events_of("blink", "closure")]
    fixations = [(*timing(e), f"{e.x:.0f}", f"{e.y:.0f}") for e in summary.events_of("fixation")]
    return (
        _list("Annotations", notes, ("Time (s)", "Label"))
        + _list("Blinks and closures", blinks, ("Onset (s)", "Duration (ms)", "Kind"))
        + _list("Fixations", fixations, ("Onset (s)", "Duration (ms)", "x (px)", "y (px)"))
    )


def _list(title: str, rows: Sequence[tuple[str, ...]], header: tuple[str, ...]) -> str:
    body = charts.table(rows[:MAX_LISTED], header)
    if len(rows) > MAX_LISTED:
        body = f"<p>The first {MAX_LISTED}; <code>gazed convert</code> writes them all.</p>{body}"
    return f"<details><summary>{title} ({len(rows):,})</summary>{body}</details>"
