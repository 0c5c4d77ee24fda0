"""One file that tells us how gazed fares on a board. It holds no image and no secret."""

import importlib.metadata
import json
import platform
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edge import __version__
from edge.core.errors import describe
from edge.daemon.control_socket import ask, find_socket
from edge.daemon.settings import Settings
from edge.doctor.finding import Finding
from edge.inference.cache import read_entry
from edge.inference.jetson import read_jetson, text_of

FORMAT_VERSION = 1
PYTHON_PACKAGES = re.compile(r"numpy|opencv|onnx|tensorrt|pycuda|picamera2|pyserial|pupil", re.I)
SYSTEM_PACKAGES = ("nvidia-l4t-*", "nvidia-jetpack", "*nvinfer*", "cuda-cudart*", "gstreamer1.0-*")
CORES = Path("/sys/devices/system/cpu")
# Only what is listed is taken: the rest may name a wearer, or gain a secret one day.
SETTINGS = ("backend", "models", "face", "smoothing", "cameras", "serial")
STATUS = ("version", "uptime_s", "backend", "healthy", "rate_hz", "latency_ms", "dropped")
CAMERA_STATUS = ("size", "rate_hz", "frames", "dropped", "corrupt", "reopened", "lost")


def gather(settings: Settings) -> dict[str, Any]:
    """With a GPU this builds, verifies and times every engine, which can take minutes."""
    sections: dict[str, Callable[[], Any]] = {
        "versions": _versions,
        "machine": _machine,
        "settings": lambda: _settings(settings),
        "cameras": _cameras,
        "daemon": _daemon,
        "cpu": lambda: _cpu(settings.models_in_use),
        "gpu": lambda: _gpu(settings.models_in_use),
    }
    report = {}
    for name, section in sections.items():
        try:
            report[name] = section()
        except Exception as error:  # the report matters most where things are broken
            report[name] = {"error": describe(error)}
    return report


def report_text(sections: dict[str, Any], findings: list[Finding]) -> str:
    listed = [finding._asdict() for finding in findings]
    report = {"format_version": FORMAT_VERSION, "findings": listed, **sections}
    return json.dumps(report, indent=1) + "\n"


def _versions() -> dict[str, Any]:
    installed = importlib.metadata.distributions()
    python = {it.name: it.version for it in installed if PYTHON_PACKAGES.match(it.name or "")}
    system = {}
    with suppress(OSError, subprocess.TimeoutExpired):
        fields = "--showformat=${db:Status-Status} ${Package} ${Version}\n"
        query = ["dpkg-query", "--show", fields, *SYSTEM_PACKAGES]
        listing = subprocess.run(query, capture_output=True, text=True, timeout=30).stdout
        system = dict(re.findall(r"^installed (\S+) (\S+)", listing, re.M))
    return {
        "gazed": __version__,
        "python": platform.python_version(),
        "kernel": platform.release(),
        "python_packages": dict(sorted(python.items())),
        "system_packages": system,
    }


def _machine() -> dict[str, Any]:
    jetson = read_jetson()
    return {
        "architecture": platform.machine(),
        "cores": {name: text_of(CORES / name) for name in ("present", "online")},
        "jetson": asdict(jetson) if jetson else None,
    }


def _settings(settings: Settings) -> dict[str, Any]:
    """A secret can stand anywhere in an address or a pipeline, so little of either is kept."""
    tables = settings.model_dump(mode="json", exclude_none=True, include={*SETTINGS})
    for name, camera in settings.cameras.named.items():
        if camera.kind == "gst":
            source = re.match(r"[\w-]*(?= |$)", camera.target.strip())
            tables["cameras"][name]["source"] = f"gst:{source[0] if source else ''}"
        elif camera.kind in ("http", "file"):
            tables["cameras"][name]["source"] = f"{camera.kind}:"
    return tables


def _cameras() -> list[dict[str, Any]]:
    from edge.cameras.discovery import find_cameras

    return [{**asdict(found), "modes": [*map(str, found.modes)]} for found in find_cameras()]


def _daemon() -> dict[str, Any]:
    status = ask(find_socket(), "status")
    cameras = {
        name: {key: camera.get(key) for key in CAMERA_STATUS}
        for name, camera in status["cameras"].items()
    }
    return {**{key: status.get(key) for key in STATUS}, "cameras": cameras}


def _cpu(models: Path) -> dict[str, Any]:
    from edge.inference import precisions

    folders = precisions.precisions_of(models)
    return {
        "processor": precisions.processor(),
        "models": precisions.weights_of(folders),
        "pair_us": precisions.cpu_times_us(folders),
        "chosen": precisions.best_on_cpu(folders),
    }


def _gpu(models: Path) -> dict[str, Any]:
    from edge.inference.precisions import networks_of, precisions_of
    from edge.inference.tensorrt_runner import engine_file
    from edge.inference.trials import completed_trials

    folders = precisions_of(models)
    trials, engines = completed_trials(folders, again=True), {}
    for precision, trial in trials.known.items():
        fields = asdict(trial)
        for network in networks_of(folders[precision]):
            log = read_entry(engine_file(network, trials.identity).with_suffix(".log")) or b""
            fields["networks"].setdefault(network.stem, {})["build_log"] = log.decode().splitlines()
        engines[precision] = {**fields, "last_log": trial.last_log.splitlines()}
    return {**trials.identity, "engines": engines}
