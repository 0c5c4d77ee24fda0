"""Opens a video, an image, a folder of images or a recording."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from edge.core.view import View
from edge.files.images import SUFFIXES, list_images, read_image
from edge.files.shots import Footage, Shot
from edge.files.video import read_video
from firmware_bridge.sample import EYES, CameraName, Eye

if TYPE_CHECKING:
    from edge.cameras.settings import CameraSettings
    from edge.recording.contents import Recording


def open_footage(
    path: Path, colour: bool = False, name: CameraName | None = None, packed: bool = False
) -> Footage:
    """`name` picks the camera of a recording; without it, that is its first eye."""
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; check the name")
    if not path.is_dir():
        is_image = path.suffix.lower() in SUFFIXES
        return _read_images([path], colour) if is_image else read_video(path, colour, packed)

    if recording := recording_at(path):
        return recording.footage(name or recording.first_eye, colour, packed)
    if images := list_images(path):
        return _read_images(images, colour)
    raise ValueError(
        f"{path} is not a recording and holds no images ({', '.join(SUFFIXES)}); "
        "name a video file, or the folder that the images are in"
    )


def recording_at(path: Path) -> "Recording | None":
    if not path.is_dir():
        return None
    from edge.recording.reader import is_recording, open_recording  # slow to import

    return open_recording(path) if is_recording(path) else None


def recording_of(camera: "CameraSettings") -> "Recording | None":
    return recording_at(Path(camera.target)) if camera.is_file else None


def eyes_of(sources: Sequence[Path]) -> tuple[Eye, ...]:
    """The right, then the left; but a lone recording of the left eye stays the left."""
    if len(sources) == 1 and (recording := recording_at(sources[0])):
        return ("left",) if recording.first_eye == "left" else ("right",)
    return EYES[: len(sources)]


def recorded_view(
    recording: "Recording | None",
    camera: CameraName,
    half: Literal["left", "right"] | None = None,
    focal_px: float | None = None,
) -> View:
    """A recording keeps whole frames, and the view that its tracker had. `half` is a new crop."""
    view = View(str(recording.folder), **recording.view_of(camera)) if recording else View()
    view = replace(view, focal_px=focal_px or view.focal_px)
    return replace(view, half=half, crop=None) if half else view


def _read_images(paths: list[Path], colour: bool) -> Footage:
    shots = (Shot(index, read_image(path, colour), path.name) for index, path in enumerate(paths))
    return Footage(shots, len(paths), stills=True)
