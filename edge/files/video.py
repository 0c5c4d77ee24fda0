"""Video files, through OpenCV's FFmpeg."""

import logging
import math
import os
from collections.abc import Generator, Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

import cv2

from edge.files.containers import declared_size, is_broken_avi
from edge.files.images import check_size, decode_jpeg
from edge.files.shots import Footage, Shot

MAX_CORRUPT_RUN = 1000
MAX_ONE_THREAD_PIXELS = 400 * 400  # on smaller frames, more threads only add work
SLACK_FRAMES, SLACK_S = 6, 0.5  # by which a sound video may end before it says
_BARE_STREAMS = (".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg")
_TEXT_CODECS = (b"ansi", b"bint")  # FFmpeg would draw a text file as a film

log = logging.getLogger(__name__)

# FFmpeg and OpenCV would print complaints beside our own message. This is read only once.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def read_video(path: Path, colour: bool, packed: bool = False) -> Footage:
    """With `packed`, frames that are JPEGs are left for `Shot.unpacked` to decode."""
    size = path.stat().st_size
    if not path.is_file():
        raise ValueError(f"{path} is not a file; name a video, a camera or a folder")
    if size == 0:
        raise ValueError(f"{path} is empty; record or copy it again")
    if size < (declared := declared_size(path)):
        raise ValueError(
            f"{path} is truncated: it has {size} of {declared} bytes. Copy it again, or try "
            "`ffmpeg -i FILE -c copy mended.mkv`, which fails if an MP4 has lost its index"
        )
    capture = _open_capture(path, cv2.CAP_PROP_N_THREADS, 1)
    if math.prod(_size(capture)) > MAX_ONE_THREAD_PIXELS:
        capture = _open_capture(path)
    count, fps = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS)
    shots = _decode(capture, colour, packets=_holds_plain_jpegs(path, capture))
    shots = shots if packed else (shot.unpacked(colour) for shot in shots)
    if (first := next(shots, None)) is None:
        raise ValueError(f"{path} has no frame that can be decoded; convert it to H.264 or MJPEG")
    duration_s = count / fps if declared and fps > 0 else 0.0
    whole = _to_the_end(chain([first], shots), path, duration_s, fps)
    if not declared and path.suffix.lower() in _BARE_STREAMS:  # FFmpeg makes their times up
        return Footage((replace(shot, time_s=None) for shot in whole), None, stills=True)
    return Footage(whole, count if count > 0 else None)


def _to_the_end(
    shots: Iterable[Shot], path: Path, duration_s: float, fps: float
) -> Generator[Shot, None, None]:
    """Decoders skip a damaged stretch, or stop at it, without a word."""
    last_s = 0.0
    for shot in shots:
        last_s = shot.time_s or last_s
        yield shot
    missing_s, ends = duration_s - last_s, f"ends after {last_s:.2f} of its {duration_s:.2f} s"
    # AVI times its frames by counting them. The last one starts a frame before the end.
    if missing_s * fps > 1.5 and is_broken_avi(path):
        raise ValueError(
            f"{path} is damaged: it {ends}, and frames after the damage have the wrong number "
            "and time. Copy it again"
        )
    if missing_s > SLACK_S and missing_s * fps > SLACK_FRAMES:
        log.warning("%s %s: it is damaged, unless it was trimmed or its sound goes on", path, ends)


def _open_capture(path: Path, *options: int) -> cv2.VideoCapture:
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # silent; OpenCV 4.11 has it at the top
    name = str(path.absolute())  # so that `a:b.mp4` is not taken for a protocol
    if name.encode(errors="replace").decode() != name:  # OpenCV crashes unless it is UTF-8
        raise ValueError(f"{name!r} has a name that OpenCV cannot take; rename it")
    capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, options)
    if not capture.isOpened() or _codec(capture) in _TEXT_CODECS:
        raise ValueError(
            f"{path} is not a video, or is damaged or truncated; "
            "name a whole video file, a recording or a folder of images"
        )
    check_size(*_size(capture), path)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


def _codec(capture: cv2.VideoCapture) -> bytes:
    return (int(capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little").lower()


def _size(capture: cv2.VideoCapture) -> tuple[int, int]:
    return int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))


def _holds_plain_jpegs(path: Path, capture: cv2.VideoCapture) -> bool:
    """Those decode straight to grey. Other codecs' luma has a range that OpenCV does not tell."""
    if _codec(capture) != b"mjpg" or capture.get(cv2.CAP_PROP_ORIENTATION_META):
        return False
    found, packet = _open_capture(path, cv2.CAP_PROP_FORMAT, -1).read()
    try:
        return found and decode_jpeg(packet.tobytes(), colour=False).shape[::-1] == _size(capture)
    except ValueError:
        return False


def _decode(capture: cv2.VideoCapture, colour: bool, packets: bool) -> Generator[Shot, None, None]:
    if packets:
        capture.set(cv2.CAP_PROP_FORMAT, -1)
    fps, count = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
    period_s = 1 / fps if fps > 0 else 1 / 30
    index, failures, start_s, last_s = 0, 0, 0.0, -period_s
    try:
        while True:
            found, data = capture.read()
            if not found:  # the end, or a corrupt frame: only reading on can tell
                failures += 1
                if 0 < count <= index + failures or failures > MAX_CORRUPT_RUN:
                    return
                continue
            for _ in range(failures):
                last_s += period_s
                yield Shot(index, None, time_s=last_s)
                index += 1
            stamp_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            start_s = start_s if index else stamp_s  # AVI's stamps begin late by the codec's delay
            time_s = stamp_s - start_s
            failures, last_s = 0, time_s if time_s > last_s else last_s + period_s
            if packets:
                yield Shot(index, None, "", last_s, data.tobytes())
            else:
                pixels = data if colour else cv2.cvtColor(data, cv2.COLOR_BGR2GRAY)
                yield Shot(index, pixels, time_s=last_s)
            index += 1
    finally:
        capture.release()
