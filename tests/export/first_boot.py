"""Rehearses a headset's first boot on emulated Orins. `make first-boot` runs it."""

import csv
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.made_inputs import write_lens
from calibration.lens import angles_deg
from edge.calibrating.files import load_lens
from edge.models.manifest import EYE_MODELS
from edge.simulator.behaviour import NINE_POINTS, POINT_S
from edge.simulator.headset import VirtualHeadset
from export.archive import unpack
from tests.conftest import GAZED
from tests.export.orin import Orin, arm_python

LAYOUTS = ("8/12", "4/8", "4/6")  # AGX Orin at 30 W, Orin NX at 15 W, Orin Nano at 7 W
BACKEND = "onnxruntime:int8"
MOST_MEAN_DEG, LEAST_SHARE = 0.1, 0.8
SLACK = 2  # how many times longer than tracking a frame lasts
ADDRESS = "127.0.0.1:5005"  # in a network of its own
SETTINGS = f"""backend = "{BACKEND}"
calibration.file = "calibration.json"
udp.destinations = ["{ADDRESS}"]
cameras.right.source = "eye.avi"
"""
TRACK = """
import sys, time, cv2
from edge import EyeTracker
tracker, video = EyeTracker(), cv2.VideoCapture(sys.argv[1])
start_s = time.monotonic()
for _ in range(20):
    tracker.track(cv2.cvtColor(video.read()[1], cv2.COLOR_BGR2GRAY))
print((time.monotonic() - start_s) / 20)
"""


def require(holds, complaint):
    if not holds:
        raise click.ClickException(complaint)


def gazed(*arguments):
    require(not subprocess.call([*GAZED, *map(str, arguments)]), f"gazed {arguments[0]} failed")


def film_virtual_wearer(folder, hz=30):
    """Nine looks, with the blinks and movements between them."""
    headset, per_look = VirtualHeadset("sim:task=points"), round(POINT_S * hz)
    size = headset.pixels("right", 0).shape[::-1]
    video = cv2.VideoWriter(str(folder / "eye.avi"), cv2.VideoWriter.fourcc(*"MJPG"), hz, size, 0)
    rows = ["first_frame,last_frame,target_x,target_y"]
    for first in range(0, len(NINE_POINTS) * per_look, per_look):
        for frame in range(first, first + per_look):
            video.write(headset.pixels("right", frame / hz))
        x, y = headset.truth(frame / hz).marker_px
        rows.append(f"{first + per_look // 3},{frame},{x},{y}")
    video.release()
    (folder / "targets.csv").write_text("\n".join(rows))
    write_lens(folder / "scene.json")


def prepare(folder):
    """What a user does on their own computer, and the gaze that it finds there in FP32."""
    if data := os.environ.get("GAZED_DATA"):
        for name in ("1/eye.avi", "1/targets.csv", "scene.json"):
            shutil.copyfile(Path(data, "nine-point", name), folder / Path(name).name)
    else:
        film_virtual_wearer(folder)
    click.secho(f"Video: {'nine-point/1' if data else 'the virtual headset'}", bold=True)
    shutil.copytree(EYE_MODELS, folder / "fp32", ignore=shutil.ignore_patterns("fp16", "int8"))
    video, calibration = folder / "eye.avi", folder / "calibration.json"
    fp32 = f"--models={folder}/fp32"
    looks = f"--targets={folder}/targets.csv", f"--intrinsics={folder}/scene.json"
    gazed("calibrate", "--eye", video, *looks, fp32, "--out", calibration)
    gazed("track", video, "--calibration", calibration, fp32, "--out", folder / "fp32.csv")
    (folder / "gazed.toml").write_text(SETTINGS)
    gazed("bundle", "--config", folder / "gazed.toml", "--out", folder / "bundle.tar")
    unpack(folder / "bundle.tar", folder / "bundle")


def boot(folder, layout):
    online, present = map(int, layout.split("/"))
    click.secho(f"{online} of {present} cores online", bold=True)
    home = Path(tempfile.mkdtemp(dir=folder))
    orin = Orin(home, present)
    orin.switch_on(range(online))
    installer = arm_python(), "-I", folder / "bundle/install.py"
    click.echo(orin.run(*installer, "install", "--prefix", home).stdout, nl=False)
    programs, settings = home / "opt/gazed/current/venv/bin", home / "etc/gazed/gazed.toml"
    python = programs / "python"
    orin.run(python, "-m", "pip", "check")

    bare = orin.run(python, "-c", "import onnxruntime", check=False)
    require(bare.returncode == -signal.SIGABRT, f"a bare import does not abort: {bare.stdout}")
    click.echo("A bare `import onnxruntime` aborts here")
    findings = orin.run(programs / "gazed", "doctor", "--config", settings).stdout
    require(BACKEND in findings and "JetPack 6" in findings, f"the doctor says:\n{findings}")

    frame_s = 0.0
    for mode in (range(present), [0, 1, present - 1], range(online)):
        orin.switch_on(mode)
        frame_s = max(frame_s, float(orin.run(python, "-c", TRACK, folder / "eye.avi").stdout))
    click.echo("EyeTracker also works with every core online, and with a gap among them")

    # The daemon drops the frames that it has no time for, so the video plays as slowly as needed.
    fps = min(1 / (SLACK * frame_s), 30)
    settings.write_text(f"{SETTINGS}cameras.right.fps = {fps}\n")
    click.echo(f"Streaming at {fps:.1f} frames a second")
    samples = stream(orin, programs / "gazed", settings, home / "samples.jsonl")
    compare(samples, fps, folder)
    shutil.rmtree(home)


def stream(orin, command, settings, heard):
    listen = [*GAZED, "listen", "--udp", ADDRESS]
    with (
        heard.open("w") as lines,
        subprocess.Popen(listen, stdout=lines, stderr=subprocess.PIPE) as listener,
    ):
        try:
            listener.stderr.readline()  # it says that it is waiting
            log = orin.run(command, "run", "--config", settings).stdout
            time.sleep(1)
        finally:
            listener.terminate()
    click.echo(log, nl=False)
    require(BACKEND in log, f"the daemon did not use {BACKEND}")
    return [json.loads(line) for line in heard.read_text().splitlines()]


def compare(samples, fps, folder):
    with (folder / "fp32.csv").open() as file:
        rows = list(csv.DictReader(file))
    expected_px = np.array([[row[key] or "nan" for key in ("gaze_x", "gaze_y")] for row in rows])
    expected_px = expected_px.astype(float)
    tracked = [sample for sample in samples if sample["right"]]
    require(any(sample["valid"] for sample in tracked), "`gazed listen` heard no gaze")
    heard_px = np.array([(sample["gaze_x"], sample["gaze_y"]) for sample in tracked], float)
    times_s = (
        np.array([sample["capture_ns"] - tracked[0]["capture_ns"] for sample in tracked]) / 1e9
    )
    frames = np.rint(times_s * fps).astype(int)

    # Samples carry no frame number. If the first frames were dropped, the best match tells.
    first = min(
        range(len(rows) - frames[-1]),
        key=lambda first: np.nanmean(np.abs(expected_px[first + frames] - heard_px)),
    )
    paired_px = expected_px[first + frames]
    both = ~np.isnan(paired_px + heard_px)[:, 0]
    lens = load_lens(folder / "scene.json")
    apart_deg = angles_deg(lens.rays(paired_px[both]), lens.rays(heard_px[both]))
    with_gaze = np.count_nonzero(~np.isnan(expected_px[:, 0]))
    click.echo(
        f"Heard {len(tracked)} of {len(rows)} frames, and gaze in {both.sum()} of the {with_gaze} "
        f"that have it in FP32. INT8 differs by {apart_deg.mean():.3f}° on average, "
        f"{np.percentile(apart_deg, 95):.3f}° at p95 and {apart_deg.max():.2f}° at most."
    )
    require(both.sum() >= LEAST_SHARE * with_gaze, "too few frames have gaze")
    require(apart_deg.mean() <= MOST_MEAN_DEG, f"that is over {MOST_MEAN_DEG}°")


@click.command()
@click.argument("layouts", nargs=-1, type=click.Choice(LAYOUTS))
@click.option("--prepared", type=click.Path(path_type=Path), hidden=True)
def first_boot(layouts, prepared):
    """Install the JetPack 6 bundle offline with ONLINE/PRESENT cores, and stream gaze in INT8."""
    if prepared:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for layout in layouts or LAYOUTS:
            boot(prepared, layout)
        return
    arm_python()
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        offline = [Path(__file__).with_name("under_qemu.sh"), sys.executable, "-m", __spec__.name]
        sys.exit(subprocess.call([*offline, "--prepared", folder, *layouts]))


if __name__ == "__main__":
    first_boot()
