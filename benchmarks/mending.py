"""Mends a camera that the shipped models get wrong: python -m benchmarks.mending

It films the virtual headset through a fault that training never draws, and follows
docs/collect.md with the real commands. A stand-in for the person corrects the frames that the page
offers, with the truth and an unsteady hand. Everything scored was filmed at other times.
"""

import json
import re
import resource
import signal
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from benchmarks.options import with_real_data
from benchmarks.table import format_table
from edge.labels.eyes import Label, write_labels
from edge.models.manifest import read_manifest
from edge.simulator.headset import VirtualHeadset
from firmware_bridge.sample import EyeState

GAZED = sys.executable, "-m", "edge"
FILMED = "sim:task=explore,realistic=1"
HZ, SECONDS = 15, 60
# Each begins a minute after the video's end.
SCORED = {
    "later": FILMED,
    "put-on-again": f"{FILMED},seat=1,slip_s=0",
    "other-wearer": f"{FILMED},wearer=2",
}
SCORED_TIMES_S = SECONDS + 60 + 0.45 * np.arange(300)
UNSTEADY_PX = 0.5
SPECKS = (70, 80, 8), (118, 104, 9), (96, 62, 6), (88, 122, 7), (135, 75, 7)  # x, y and radius

Fault = Callable[[np.ndarray], np.ndarray]


def doubled(pixels: np.ndarray) -> np.ndarray:
    """The back of a hot mirror reflects a second, fainter eye beside the first."""
    return cv2.addWeighted(pixels, 0.6, np.roll(pixels, (9, 14), (0, 1)), 0.4, 0)


def dusty(pixels: np.ndarray) -> np.ndarray:
    """Specks on the sensor, as dark and round as small pupils."""
    shadow = np.zeros(pixels.shape, np.float32)
    for x, y, radius in SPECKS:
        cv2.circle(shadow, (x, y), radius, 0.8, -1)
    return (pixels * (1 - cv2.GaussianBlur(shadow, (0, 0), 1.5))).astype(np.uint8)


FAULTS: dict[str, Fault] = {"doubled": doubled, "dusty": dusty}


def film(path: Path, fault: Fault, seconds: float = SECONDS) -> None:
    headset = VirtualHeadset(FILMED)
    size = headset.pixels("right", 0).shape[::-1]
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), HZ, size, False)
    for number in range(round(seconds * HZ)):
        video.write(fault(headset.pixels("right", number / HZ)))
    video.release()


def correct_as_a_person(folder: Path, video: Path, *options: object) -> int:
    """Sends what the page would, for each frame that it offers."""
    headset, rng = VirtualHeadset(FILMED), np.random.default_rng(0)
    command = [*GAZED, *map(str, ("collect", folder, "--from", video, "--port", 0, *options))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (url := process.stdout and re.search(r"http\S+", process.stdout.readline())):
                raise click.ClickException("gazed collect did not start")
            names = [batch["name"] for batch in _ask(url[0], "overview")["batches"]]
            for name in names:
                time_s = int(Path(name).name.partition("-")[0]) / HZ
                label = _truth(headset, time_s)
                for key in label.keys() & {"x", "y", "major", "minor"}:
                    label[key] += rng.normal(0, UNSTEADY_PX)
                _ask(url[0], "correct", batch=name, file=name, **label)
        finally:
            process.send_signal(signal.SIGTERM)
            process.communicate()
    return len(names)


def _ask(url: str, name: str, **body: object) -> Any:
    content, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}api/{name}", content if body else None, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


def _truth(headset: VirtualHeadset, time_s: float) -> dict[str, Any]:
    state, pupil = headset.draw_eye("right", time_s).state, headset.pupil("right", time_s)
    ellipse = {key: float(value) for key, value in pupil._asdict().items()}
    return {"state": state, **({} if state is EyeState.CLOSED else ellipse)}


def _write_scored(folder: Path, source: str, fault: Fault) -> None:
    folder.mkdir(parents=True)
    headset, labels = VirtualHeadset(source), []
    for number, time_s in enumerate(SCORED_TIMES_S.tolist()):
        labels.append(Label(f"{number}.png", **_truth(headset, time_s)))
        cv2.imwrite(str(folder / labels[-1].file), fault(headset.pixels("right", time_s)))
    write_labels(folder, labels)


def _gazed(*arguments: object) -> str:
    command = [*GAZED, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def _compare(dataset: Path, models: Path, with_mean: bool) -> list[list[object]]:
    reports = [
        json.loads(_gazed("evaluate", dataset, "--json", *options))
        for options in ((), ("--models", models))
    ]
    columns = [it["sets"] | ({"mean": it["mean"]} if with_mean else {}) for it in reports]
    return [
        [
            f"{dataset.name}/{name}",
            *(100 - it[name][f"hits_{px}px_percent"] for px in (5, 2) for it in columns),
        ]
        for name, scores in columns[0].items()
        if scores["hits_5px_percent"] is not None
    ]


def _core_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@click.command(help=__doc__)
@click.option("--fault", type=click.Choice(list(FAULTS)), default="doubled", show_default=True)
@click.option("--steps", type=int, help="In place of the default time, on a busy machine.")
@click.option("--out", type=Path, metavar="DIR", help="Keep the images and the models here.")
@with_real_data
def main(fault: str, steps: int | None, out: Path | None, data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        for name, source in SCORED.items():
            _write_scored(folder / fault / name, source, FAULTS[fault])
        film(folder / "eye.avi", FAULTS[fault])
        corrected = correct_as_a_person(folder / "my-headset", folder / "eye.avi")

        models, before_s = folder / "my-models", _core_seconds()
        bound = ("--steps", steps, "--minutes", 600) if steps else ()
        _gazed("train", folder / "my-headset", "--fine-tune", "--out", models, *bound)
        used_s, work = _core_seconds() - before_s, read_manifest(models).provenance
        click.echo(
            f"Corrected {corrected} frames. Trained for {work['steps']} steps, and "
            f"{work['for_int8']['steps']} for INT8, in {used_s:.0f} s of one core.\n"
        )
        rows = _compare(folder / fault, models, with_mean=False)
        rows += _compare(data / "dev", models, with_mean=True) if data else []
    header = ["Misses, %", "5 px, before", "after", "2 px, before", "after"]
    click.echo(format_table([header, *rows], decimals=2))


if __name__ == "__main__":
    main()
