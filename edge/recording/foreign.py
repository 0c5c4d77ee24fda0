"""Tells the folders of other eye trackers by their files, so that a refusal can name them."""

from pathlib import Path

_ONE_VIDEO = "you can still give an eye video in it to `gazed track`"
_PLAYER = "open it once in Pupil Player, which converts it"
# The name, the patterns that must all match, and what to do.
_FORMATS = (
    ("Pupil Labs Neon recording", ("Neon S*",), f"{_ONE_VIDEO}, with --half"),
    ("Pupil Invisible recording", ("PI * ps*",), _PLAYER),
    ("Neon or Pupil Invisible recording", ("info.json", "gaze ps*"), "use Pupil Labs' own tools"),
    ("Pupil Cloud export", ("info.json", "world_timestamps.csv"), "its tables are plain CSV"),
    ("Pupil Mobile recording", ("info.csv", "*.time"), _PLAYER),
    ("recording of Pupil Capture before 1.16", ("info.csv", "*_timestamps.npy"), _PLAYER),
    ("Tobii Pro Glasses 3 recording", ("recording.g3",), "export it with Tobii's software"),
    ("Tobii Pro Glasses 2 recording", ("segments/*/livedata.json.gz",), "use Tobii's software"),
    ("Project Aria recording", ("*.vrs",), "use the Project Aria tools"),
)


def refusal_of(folder: Path) -> str | None:
    for name, patterns, remedy in _FORMATS:
        if all(any(folder.glob(pattern)) for pattern in patterns):
            return f"{folder} is a {name}, which gazed does not read; {remedy}"
    return None
