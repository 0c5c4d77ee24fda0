"""Lenses as OpenCV, ROS, NumPy and Pupil Labs' cloud save them, under our names."""

import io
import re
import zipfile
from typing import Any

import cv2
import numpy as np

from calibration.stored import Size

MAX_ARRAY_BYTES = 1 << 16
MAX_BRACKETS = 2000  # OpenCV's parser recurses without a limit
MOST_OFF_CENTRE = 0.12  # of the image; further off, a lens was measured at another size

# In lower case and without underscores.
_MATRIX = "cameramatrix", "k", "mtx", "intrinsicmatrix", "scenecameramatrix"
_DISTORTION = "distcoefs", "distortioncoefficients", "distcoeffs", "distcoeff", "dist", "d"
_SIZE = "resolution", "imagesize", "cameraresolution", "dim"
_WIDTH, _HEIGHT = ("imagewidth", "width"), ("imageheight", "height")
_WANTED = {*_MATRIX, *_DISTORTION, *_SIZE, *_WIDTH, *_HEIGHT, "distortionmodel", "fisheyemodel"}
_WANTED |= {"camtype"}
_ROS_MODELS = {"plumb_bob": "radial", "rational_polynomial": "radial", "equidistant": "fisheye"}


def parse_npz(content: bytes) -> dict[str, Any]:
    """Nothing is ever unpickled."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {
                name: np.lib.format.read_array(archive.open(entry), allow_pickle=False).tolist()
                for entry in archive.infolist()
                if _plain(name := entry.filename.removesuffix(".npy")) in _WANTED
                and entry.file_size <= MAX_ARRAY_BYTES
            }
    except Exception as error:  # the readers of ZIP and of NumPy's header raise many kinds
        raise ValueError(str(error)) from error


def parse_storage(content: bytes) -> dict[str, Any]:
    """OpenCV's YAML and XML. Its parser also takes ROS's YAML, once that is tidied."""
    text = content.decode("utf-8-sig").replace("\r\n", "\n").strip()
    if len(re.findall(r"[\[{<:]|- ", text)) > MAX_BRACKETS:
        raise ValueError("far more entries than a lens has")
    if not text.startswith("<"):
        text = re.sub(r"(?m)^(%YAML.*|---|\.\.\.)\s*$", "", text)
        text = "%YAML:1.0\n---\n" + re.sub(r"(?m)^( *- )", r"  \1", text)
    try:
        storage = cv2.FileStorage(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        names = storage.root().keys()
        return {name: _value(storage.getNode(name)) for name in names if _plain(name) in _WANTED}
    except (cv2.error, SystemError) as error:
        raise ValueError("neither OpenCV's nor ROS's format") from error


def in_our_names(fields: dict[str, Any], size: Size | None) -> dict[str, Any]:
    """`size` serves for a file that does not say at which size it was measured."""
    plain = {_plain(name): value for name, value in fields.items()}

    def first(names: tuple[str, ...]) -> Any:
        value = next((plain[name] for name in names if name in plain), None)
        return value.get("data", value) if isinstance(value, dict) else value

    matrix, sides = first(_MATRIX), (first(_WIDTH), first(_HEIGHT))
    if isinstance(matrix, list) and len(matrix) == 9:
        matrix = [matrix[:3], matrix[3:6], matrix[6:]]
    ours = {
        "camera_matrix": matrix,
        "dist_coefs": first(_DISTORTION),
        "resolution": first(_SIZE) or (sides if all(sides) else None),
        "cam_type": plain.get("camtype"),
    }
    if model := plain.get("distortionmodel"):
        ours["cam_type"] = _ROS_MODELS.get(str(model), model)
    elif "fisheyemodel" in plain:
        ours["cam_type"] = "fisheye" if plain["fisheyemodel"] else "radial"
    if matrix and not ours["resolution"]:
        ours["resolution"] = _assumed_size(matrix, size)
    return {name: value for name, value in ours.items() if value is not None}


def _assumed_size(matrix: Any, size: Size | None) -> Size:
    if size is None:
        raise ValueError('no resolution; add "resolution": [WIDTH, HEIGHT], or give --scene-size')
    centre = np.array(matrix, float).reshape(3, 3)[:2, 2]
    if (abs(centre / size - 0.5) > MOST_OFF_CENTRE).any():
        raise ValueError("no resolution, and it was not measured at {}×{}".format(*size))
    return size


def _plain(name: Any) -> str:
    return str(name).lower().replace("_", "")


def _value(node: cv2.FileNode) -> Any:
    if node.isMap():
        return _value(node.getNode("data"))
    if node.isSeq():
        return [_value(node.at(index)) for index in range(node.size())]
    return node.string() if node.isString() else None if node.empty() else node.real()
