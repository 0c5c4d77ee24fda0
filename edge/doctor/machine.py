"""The board, and the libraries that gazed cannot do without."""

import importlib
import importlib.metadata
import os
import platform
import re
from collections.abc import Iterator

from edge.doctor.finding import Finding
from edge.inference.jetson import Jetson

HOT_C = 90


def check_jetson(jetson: Jetson | None) -> Iterator[Finding]:
    if not jetson:
        system = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}"
        yield Finding("JetPack", "ok", f"not a Jetson: {system}")
        return
    detail = f"{jetson.module or 'Jetson'}, JetPack {jetson.jetpack or '?'} (L4T {jetson.l4t})"
    if tuple(map(int, jetson.l4t.split("."))) < (36, 4):
        yield Finding("JetPack", "warning", detail, "for the GPU, install JetPack 6.1 or later")
    else:
        yield Finding("JetPack", "ok", detail)
    cores = f"{os.cpu_count()} cores online"
    yield Finding("power mode", "ok", f"{jetson.power_mode or 'unknown'}, {cores}")
    if jetson.clocks_pinned is False:
        detail = "the GPU slows down between frames"
        yield Finding("clocks", "warning", detail, "run `sudo jetson_clocks` after each boot")
    if (jetson.temperature_c or 0) > HOT_C:
        detail = f"{jetson.temperature_c:.0f} °C, close to throttling"
        yield Finding("temperature", "warning", detail, "check the fan and the heat sink")


def check_libraries() -> Iterator[Finding]:
    for name, module, package in (
        ("numpy", "numpy", "numpy"),
        ("OpenCV", "cv2", "opencv-python-headless"),
        ("ONNX Runtime", "edge.inference.onnx_runtime", "onnxruntime"),
    ):
        try:
            yield Finding(name, "ok", importlib.import_module(module).__version__)
        except (ImportError, AttributeError) as error:
            cause = str(error).strip().rpartition("\n")[2]
            remedy = f"pip install --force-reinstall {package}"
            if module == "cv2":  # JetPack 6's own OpenCV fails under numpy 2
                remedy += " (on JetPack 6: opencv-python-headless==4.11.0.86 numpy==1.26.4)"
            yield Finding(name, "problem", f"does not load ({cause})", remedy)
    installed = {each.name or "" for each in importlib.metadata.distributions()}
    if len(opencvs := sorted(name for name in installed if re.match("opencv.*python", name))) > 1:
        remedy = "uninstall them all, then pip install opencv-python-headless"
        yield Finding("OpenCV", "warning", f"{' and '.join(opencvs)} overwrite each other", remedy)
