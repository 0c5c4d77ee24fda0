"""`gazed bench`."""

import json
import os
import platform
import re
import resource
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from tqdm import tqdm

from benchmarks.daemon_rig import HEADSET, jpeg_of
from benchmarks.peers import open_peers, time_beside
from benchmarks.pipeline import TOTAL, TimedPipeline, any_calibration
from benchmarks.table import format_table
from edge.cameras.frame import CorruptFrame
from edge.cameras.settings import CameraSettings
from edge.core.view import View
from edge.files.images import jpeg_size
from edge.inference.backends import list_backends, settled_backend
from edge.inference.jetson import read_jetson
from edge.pipeline.rig import rig_of
from edge.sources.cameras import open_camera
from edge.sources.footage import eyes_of, open_footage, recorded_view, recording_at
from firmware_bridge.sample import EYES, Eye

DRAWN_S, DRAWN_HZ = 4, 100  # long enough to hold saccades and a blink
CAPTURE_S = 5
MOST_FRAMES, MOST_BYTES = 5000, 200 << 20
MODES = ("flat_out", "paced")
POSITIVE = click.FloatRange(0, min_open=True)


@click.command()
@click.option("--eye", "sources", multiple=True, metavar="SOURCE", help="[default: two drawn eyes]")
@click.option(
    "--rate",
    type=click.FloatRange(1, 10_000),
    default=200,
    metavar="HZ",
    help="Camera rate. [default: 200]",
)
@click.option("--seconds", type=POSITIVE, default=3, help="For each measurement.  [default: 3]")
@click.option("--models", type=Path, metavar="DIR", help="[default: the shipped models]")
@click.option("--backend", metavar="NAME", help="Only this one.  [default: all that work here]")
@click.option("--face", is_flag=True, help="The one --eye is a webcam that sees a face.")
@click.option("--face-detector", type=Path, metavar="FILE", help="YuNet, instead of a download.")
@click.option(
    "--budget-ms", type=POSITIVE, help="Fail if the default back end's paced p99 is over."
)
@click.option("--peers", is_flag=True, help="Also time Detector2D and PuReST on the same frames.")
@click.option("--plot", type=Path, metavar="FILE.png", help="Save a chart.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def bench(
    sources: tuple[str, ...],
    rate: float,
    seconds: float,
    models: Path | None,
    backend: str | None,
    face: bool,
    face_detector: Path | None,
    budget_ms: float | None,
    peers: bool,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Time every stage from a frame's arrival to its sample's datagram.

    Frames are drawn, read or captured beforehand, and then played flat out and at camera rate.

    \b
    Example:
      gazed bench --budget-ms 5 --plot latency.png
    """
    if len(sources) > len(EYES) or (face and (len(sources) != 1 or peers)):
        raise click.UsageError("give at most two --eye; with --face, exactly one and no --peers")
    if plot:
        from benchmarks.latency_plot import save_latencies  # a missing extra should fail first
    cv2.setNumThreads(1)
    detectors = open_peers() if peers else {}
    rig = rig_of(face, face_detector)
    models = models or rig.shipped_models
    chosen = settled_backend(backend or "auto", models)
    cameras = dict(zip(eyes_of([*map(Path, sources)]), sources, strict=True))
    views = dict.fromkeys(cameras or EYES, View())
    for eye, source in cameras.items():
        if recording := recording_at(Path(source)):
            recording.check_rig(rig.name)
            views[eye] = recorded_view(recording, eye)
    frames = [_gather(source, eye) for eye, source in cameras.items()] or _drawn()
    footage = {eye: [*map(jpeg_of, each)] for eye, each in zip(views, frames, strict=True)}
    calibration = any_calibration(rig, {eye: jpeg_size(each[0]) for eye, each in footage.items()})

    results: dict[str, Any] = {
        "frames": {"cameras": len(frames), "size": frames[0][0].shape[::-1], "rate_hz": rate},
        "default": chosen.name,
        "backends": {},
    }
    for each in tqdm([chosen] if backend else list_backends(models), disable=None, leave=False):
        try:
            with closing(
                TimedPipeline(each, rig, footage, views, calibration, round(1e9 / rate))
            ) as pipeline:
                runs = pipeline.measure(seconds, None), pipeline.measure(seconds, rate)
            results["backends"][each.name] = dict(zip(MODES, runs, strict=True))
        except RuntimeError as error:
            if each.name == chosen.name:
                raise
            click.echo(f"{each.name} does not work here: {error}", err=True)
    results["peak_memory_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    results["machine"] = _machine()
    if detectors:
        results["detection"] = time_beside(detectors, chosen, frames[0])

    click.echo(json.dumps(results, indent=1) if as_json else _describe(results))
    if plot:
        save_latencies(plot, results)
    p99_ms = results["backends"][chosen.name]["paced"]["stages"][TOTAL]["p99_ms"]
    if budget_ms and p99_ms > budget_ms:
        raise click.ClickException(
            f"p99 on {chosen.name} is {p99_ms:.3f} ms, over the budget of {budget_ms:g} ms"
        )


def _drawn() -> list[list[np.ndarray]]:
    times_s = np.arange(0, DRAWN_S, 1 / DRAWN_HZ).tolist()
    return [[HEADSET.pixels(eye, time_s) for time_s in times_s] for eye in EYES]


def _gather(source: str, eye: Eye) -> list[np.ndarray]:
    frames: list[np.ndarray] = []
    for pixels in _read(CameraSettings(source=source), eye):
        frames.append(pixels)
        if len(frames) >= min(MOST_FRAMES, MOST_BYTES // pixels.nbytes):
            break
    if not frames:
        raise ValueError(f"{source} gave no frames; check it with `gazed cameras`")
    return frames


def _read(settings: CameraSettings, eye: Eye) -> Iterator[np.ndarray]:
    if settings.is_file:
        with open_footage(Path(settings.source), name=eye) as shots:
            yield from (shot.pixels for shot in shots if shot.pixels is not None)
        return
    with closing(open_camera(settings, name=eye)) as camera:
        end_s = time.monotonic() + CAPTURE_S
        while time.monotonic() < end_s:
            with suppress(CorruptFrame):
                if frame := camera.read(1.0):
                    yield frame.pixels


def _machine() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    jetson = read_jetson()
    return {
        "cpu": named[1] if named else platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "jetson": jetson and asdict(jetson),
    }


def _describe(results: dict[str, Any]) -> str:
    machine, frames = results["machine"], results["frames"]
    lines = [
        "{cpu}, {cores} cores, Python {python}. ".format(**machine)
        + "{cameras} × {size[0]}×{size[1]} JPEG. Times in ms.".format(**frames)
    ]
    lines += [f"{name}: {value}" for name, value in (machine["jetson"] or {}).items()]
    figures = ("p50_ms", "p99_ms", "max_ms")
    for name, runs in results["backends"].items():
        title = f"{name} (default)" if name == results["default"] else name
        paced = f"{frames['rate_hz']:g} Hz: p50"
        rows: list[list[Any]] = [[title, "flat out: p50", "p99", "max", paced, "p99", "max"]]
        for stage in runs["flat_out"]["stages"]:
            cells = [
                runs[mode]["stages"].get(stage, {}).get(at) for mode in MODES for at in figures
            ]
            rows.append([stage, *cells])
        lines += ["", format_table(rows, decimals=3)]
        for mode, run in runs.items():
            lines.append(
                f"{mode.replace('_', ' ')}: {run['rate_hz']:.0f} samples a second, "
                f"{run['dropped']} dropped, {run['cpu_percent']:.0f}% of a core"
                + (f", {run['watts']:.1f} W" if run["watts"] else "")
            )
    lines += ["", f"Peak memory, with the stored frames: {results['peak_memory_mb']:.0f} MB"]
    if detection := results.get("detection"):
        rows = [["Detection alone, one eye", "mean", "p50", "p99", "max"]]
        rows += [[name, *map(it.get, ("mean_ms", *figures))] for name, it in detection.items()]
        lines += ["", format_table(rows, decimals=3)]
    return "\n".join(lines)
