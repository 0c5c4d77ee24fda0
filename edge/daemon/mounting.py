"""What a calibration must know about the cameras of a run."""

import logging

from calibration.lens import Lens
from calibration.model import FILE_DEVICE, VIRTUAL_DEVICE, Calibration
from edge.calibrating.files import read_lenses
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.wearers import starting_calibration
from edge.cameras.settings import NO_VIEW, CameraSettings
from edge.core.errors import without_password
from edge.core.view import View
from edge.daemon.settings import Cameras, Settings
from edge.sources.footage import recording_of
from firmware_bridge.sample import EYES, CameraName, Eye

log = logging.getLogger(__name__)


def as_recorded(settings: Settings) -> Settings:
    """A replayed eye is cropped and turned as it was then, and a lone left eye stays the left."""
    cameras = settings.cameras
    if cameras.right and not cameras.left:
        recording = recording_of(cameras.right)
        if recording and recording.first_eye == "left":
            cameras = Cameras(left=cameras.right, scene=cameras.scene)
    for camera in cameras.eyes.values():
        if recording := recording_of(camera):
            recording.check_rig(settings.rig.name)
    replayed = {name: _as_recorded(name, camera) for name, camera in cameras.named.items()}
    return settings.model_copy(update={"cameras": Cameras(**replayed)})


def _as_recorded(name: CameraName, camera: CameraSettings) -> CameraSettings:
    if not (recording := recording_of(camera)):
        return camera
    then = camera.model_copy(update=recording.view_of(name))
    if name == "scene":  # it was stored cropped and turned, which the same settings must not repeat
        return camera.capture if camera == then else camera
    return then if camera == camera.capture else camera


def takes_recorded_calibration(settings: Settings) -> bool:
    """Of a replayed recording: unless another is named, or its scene is turned or cropped anew."""
    scene = settings.cameras.scene
    named = settings.calibration.file or settings.calibration.wearer
    return not (named or (scene and recording_of(scene) and scene != scene.capture))


def first_calibration(settings: Settings) -> Calibration | None:
    """The one that was named; else a replayed recording's own; else the last wearer's."""
    named = settings.calibration.file or settings.calibration.wearer
    if not named and (recording := recording_of(next(iter(settings.cameras.eyes.values())))):
        calibration = recording.calibration_at(0)
        if calibration and not takes_recorded_calibration(settings):
            log.warning("The recording's calibration is set aside: its scene is turned or cropped.")
            return None
        return calibration
    calibration = starting_calibration(settings.calibration)
    if calibration and not named and _is_of_other_cameras(calibration, settings):
        log.warning("The last wearer's calibration is set aside: a file may show anyone's eye.")
        return None
    return calibration


def _is_of_other_cameras(calibration: Calibration, settings: Settings) -> bool:
    devices, views = devices_of(settings), calibration.views
    return any(
        views[eye].device and not devices[eye] for eye in EYES if eye in devices and eye in views
    )


def checked_eyes(settings: Settings) -> dict[Eye, View]:
    """Those whose fit is followed, with each one's part of its frames."""
    return dict(settings.views) if settings.rig.worn and settings.calibration.slippage else {}


def scene_lenses(settings: Settings) -> list[Lens]:
    """One for each mode of the scene camera that has been measured."""
    if path := settings.calibration.intrinsics:
        return read_lenses(path)
    return [lens] if (lens := own_lens(settings.cameras.scene)) else []


def calibration_settings(settings: Settings) -> CalibrationSettings:
    """With what the cameras' own settings say of the marker, and of which way is up."""
    table = settings.calibration.with_marker(own_marker_mm(settings.cameras.scene))
    said = all(it.kind == "sim" or it.rotation or it.flip for it in settings.cameras.eyes.values())
    return table.model_copy(update={"upright": table.upright or said})


def own_marker_mm(scene: CameraSettings | None) -> float | None:
    if scene is None or scene.kind != "sim":
        return None
    from edge.simulator.options import parse_source

    return parse_source(scene.source).marker_mm


def own_lens(scene: CameraSettings | None) -> Lens | None:
    """The intrinsics that a scene source brings with it."""
    if scene is None or scene != scene.capture:
        return None
    if scene.kind == "sim":
        from edge.simulator.options import parse_source
        from edge.simulator.scene import told_lens

        return told_lens(parse_source(scene.source))
    recording = recording_of(scene)
    return recording.lens if recording and recording.lens_known else None


def devices_of(settings: Settings) -> dict[CameraName, str]:
    """The name by which a calibration knows the camera of each eye, and the scene's."""
    devices: dict[CameraName, str] = {
        eye: _identity(eye, camera)
        for name, camera in settings.cameras.eyes.items()
        for eye in settings.rig.eyes_seen_by(name)
    }
    if scene := settings.cameras.scene:
        devices["scene"] = _identity("scene", scene)
    return devices


def _identity(name: CameraName, camera: CameraSettings) -> str:
    """Pupils are given in the frame as delivered, so only the scene's turns and crops count."""
    if camera.is_file and (name != "scene" or camera.view.whole):
        return ""
    if camera.is_live:
        source = camera.target if camera.device else without_password(camera.source)
        keys = set(NO_VIEW) if name == "scene" else {"half"}
    else:
        source = FILE_DEVICE if camera.is_file else VIRTUAL_DEVICE
        keys = set(NO_VIEW) if name == "scene" else set()
    view = camera.model_dump(include=keys, exclude_defaults=True)
    return " ".join([source, *(f"{key}={value}" for key, value in view.items())])
