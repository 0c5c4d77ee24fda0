"""A first settings file for the cameras that are connected."""

import json

from edge.cameras.discovery import Found
from edge.cameras.modes import Mode
from edge.cameras.pupil_core import role_of
from firmware_bridge.sample import CameraName

MIN_EYE_HZ = 60
MAX_EYE_HZ = 200  # what the default baud rate carries


def guess_roles(cameras: list[Found]) -> dict[CameraName, Found]:
    """Pupil cameras name their role. Of others, OpenIris or the fastest are taken for eyes."""
    if roles := {role: camera for camera in cameras if (role := role_of(camera.name))}:
        return roles
    ranked = sorted(cameras, key=lambda it: (it.is_openiris, _top_rate(it)), reverse=True)
    names: list[CameraName] = ["right", "scene"]
    if len(ranked) > 1 and _are_a_pair(*ranked[:2]):
        names.insert(1, "left")
    return dict(zip(names, ranked, strict=False))


def starter_settings(cameras: list[Found]) -> str:
    lines = [
        "# Written by `gazed cameras`. Check that each camera has the right role:",
        "# gazed run --config THIS_FILE --console 8080",
        "format_version = 1",
    ]
    roles = guess_roles([camera for camera in cameras if camera.is_certain])
    for role, camera in roles.items():
        lines += ["", f"[cameras.{role}]  # {_quoted(camera.name)}"]
        lines.append(f"source = {_quoted(camera.source)}")
        if camera.modes:
            mode, fps = _starter_mode(camera.modes, role)
            lines += [f'format = "{mode.format}"', f"width = {mode.width}"]
            lines += [f"height = {mode.height}", *([f"fps = {fps:.5g}"] if fps else [])]
        if role == "right" and role_of(camera.name):
            lines.append("rotation = 180")
    boards = [camera for camera in cameras if not camera.is_certain]
    for eye, board in zip(("right", "left"), boards, strict=False):
        lines += ["", "# Only if this ESP32 is a camera with the older OpenIris firmware:"]
        lines += [f"# [cameras.{eye}]", f"# source = {_quoted(board.source)}"]
    lines += ["", "# [udp]", '# destinations = ["127.0.0.1:5005"]']
    lines += ["", "# [serial]", '# device = "/dev/ttyUSB0"', ""]
    return "\n".join(lines)


def _are_a_pair(first: Found, second: Found) -> bool:
    return second.is_openiris if first.is_openiris else _top_rate(second) >= MIN_EYE_HZ


def _top_rate(camera: Found) -> float:
    """A camera that lists no rates gets the benefit of the doubt."""
    return max((rate for mode in camera.modes for rate in mode.rates), default=MIN_EYE_HZ)


def _starter_mode(modes: tuple[Mode, ...], role: CameraName) -> tuple[Mode, float]:
    """The rate nearest the role's, then the size nearest to it."""
    fps, pixels = (30, 1280 * 720) if role == "scene" else (MAX_EYE_HZ, 400 * 400)
    choices = [(mode, rate) for mode in modes for rate in mode.rates or (0.0,)]

    def distance(choice: tuple[Mode, float]) -> tuple[bool, int, int]:
        mode, rate = choice
        return rate > MAX_EYE_HZ, round(abs(rate - fps)), abs(mode.width * mode.height - pixels)

    return min(choices, key=distance)


def _quoted(text: str) -> str:
    return json.dumps("".join(filter(str.isprintable, text)), ensure_ascii=False)
