"""Finds a face with YuNet (Wu, Peng and Yu, 2023), which is fetched once and then kept."""

import hashlib
import logging
import os
from pathlib import Path

import cv2
import numpy as np

from edge.inference.cache import cache_path, read_entry, write_entry
from edge.models.manifest import FACE_MODELS

log = logging.getLogger(__name__)

YUNET = "opencv/face_detection_yunet/resolve/main/face_detection_yunet_2023mar.onnx"
YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
BUNDLED = FACE_MODELS.with_name("detector") / "yunet.onnx"  # on a flashed headset
MAX_BYTES = 16 << 20
TIMEOUT_S = 20
ERRORS_ONLY = 2  # a log level of OpenCV's
MIN_SCORE = 0.6
TOO_SMALL_PX = 32  # for a face; on such a picture, OpenCV 4.11 reports ones at infinity
SEARCH_SIDES_PX = (256, 640)  # the quick search finds anyone who sits at the camera


class FaceDetector:
    def __init__(self, path: Path | None = None) -> None:
        model = fetch_detector() if path is None else _read(Path(path))
        # OpenCV 5 warns about a setting that its own detector makes.
        set_log_level = getattr(cv2.utils, "logging", cv2).setLogLevel  # it moved after 4.11
        level = set_log_level(ERRORS_ONLY)
        try:
            self._network = cv2.FaceDetectorYN.create(
                "onnx", np.frombuffer(model, np.uint8), np.empty(0, np.uint8), (32, 32), MIN_SCORE
            )
            self._network.detect(np.zeros((32, 32, 3), np.uint8))
        except cv2.error as error:
            raise ValueError(
                f"{path} is not a YuNet face detector; name {YUNET.rpartition('/')[2]}"
            ) from error
        finally:
            set_log_level(level)

    def find_eyes(self, pixels: np.ndarray) -> np.ndarray | None:
        """(2, 2): roughly where the largest face has its eyes, the image's left one first."""
        size = np.array(pixels.shape[1::-1])
        for side in SEARCH_SIDES_PX:
            shrunk = np.maximum(1, size * min(side, size.max()) // size.max())
            if shrunk.min() <= TOO_SMALL_PX:
                continue
            view = cv2.resize(pixels, shrunk.tolist(), interpolation=cv2.INTER_AREA)
            view = np.atleast_3d(view)[..., :3]
            view = cv2.cvtColor(view, cv2.COLOR_GRAY2BGR) if view.shape[2] == 1 else view.copy()
            self._network.setInputSize(shrunk.tolist())
            faces = self._network.detect(view)[1]
            if faces is not None:
                eyes = max(faces, key=lambda face: face[2] * face[3])[4:8].reshape(2, 2)
                return eyes * (size / shrunk) - 0.5
            if size.max() <= side:
                break
        return None


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES)


def fetch_detector() -> bytes:
    if BUNDLED.exists():
        return _read(BUNDLED)
    kept = cache_path("yunet", {"sha256": YUNET_SHA256})
    if model := read_entry(kept):
        return model
    import http.client  # with TLS, these would cost every daemon megabytes
    import urllib.request

    url = f"{os.environ.get('HF_ENDPOINT', 'https://huggingface.co').rstrip('/')}/{YUNET}"
    remedy = "download it elsewhere, and name the file with --face-detector"
    log.info("fetching the face detector from %s", url)
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_S) as response:
            model = response.read(MAX_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise OSError(f"cannot fetch the face detector from {url} ({error}); {remedy}") from None
    if hashlib.sha256(model).hexdigest() != YUNET_SHA256:
        raise OSError(f"the face detector from {url} does not match its checksum; {remedy}")
    write_entry(kept, model)
    return model
