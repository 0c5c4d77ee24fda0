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
from itertools import product
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.made_inputs import write_lens
from calibration.lens import angles_deg
from edge.calibrating.files import load_lens
from edge.simulator.behaviour import NINE_POINTS, POINT_S
from edge.simulator.headset import VirtualHeadset
from export.archive import unpack
from tests.conftest import GAZED
from tests.export.orin import Orin, arm_python

LAYOUTS = ("8/12", "4/8", "4/6")  # AGX Orin at 30 W, Orin NX at 15 W, Orin Nano at 7 W
INT8, FP32 = "onnxruntime:int8", "onnxruntime:fp32"
MOST_MEAN_DEG, LEAST_SHARE = 0.1, 0.8
SLACK = 2  # a frame lasts this many times as long as tracking it takes
HOST_FPS, CLIP_FRAMES = 60, 12
ADDRESS = "127.0.0.1:5005"  # in a network of its own
SETTINGS = f"""calibration.file = "calibration.json"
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
    """What a user does on their own computer."""
    if data := os.environ.get("GAZED_DATA"):
        for name in ("1/eye.avi", "1/targets.csv", "scene.json"):
            shutil.copyfile(Path(data, "nine-point", name), folder / Path(name).name)
    else:
        film_virtual_wearer(folder)
    click.secho(f"Video: {'nine-point/1' if data else 'the virtual headset'}", bold=True)
    looks = f"--targets={folder}/targets.csv", f"--intrinsics={folder}/scene.json"
    gazed("calibrate", "--eye", folder / "eye.avi", *looks, "--out", folder / "calibration.json")
    cut_first_look(folder)
    (folder / "gazed.toml").write_text(f'backend = "{INT8}"\n{SETTINGS}')
    gazed("bundle", "--config", folder / "gazed.toml", "--out", folder / "bundle.tar")
    unpack(folder / "bundle.tar", folder / "bundle")


def cut_first_look(folder):
    video = cv2.VideoCapture(str(folder / "eye.avi"))
    video.set(cv2.CAP_PROP_POS_FRAMES, int(rows_of(folder / "targets.csv")[0]["first_frame"]))
    (folder / "clip").mkdir()
    for frame in range(CLIP_FRAMES):
        cv2.imwrite(str(folder / f"clip/{frame}.png"), video.read()[1][..., 0])


def rows_of(table):
    return list(csv.DictReader(table.read_text().splitlines()))


def boot(folder, layout, expected_px):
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
    require(INT8 in findings and "JetPack 6" in findings, f"the doctor says:\n{findings}")

    frame_s = []
    for mode in (range(present), [0, 1, present - 1], range(online)):
        orin.switch_on(mode)
        frame_s.append(float(orin.run(python, "-c", TRACK, folder / "eye.avi").stdout))
    click.echo("EyeTracker also works with every core online, and with a gap among them")
    calibration = f"--calibration={folder}/calibration.json"
    orin.run(programs / "gazed", "track", folder / "clip", calibration, "--out", home / "clip.csv")
    require(any(row["gaze_x"] for row in rows_of(home / "clip.csv")), "the clip gives no gaze")
    click.echo("`gazed track` finds that the calibration fits")

    # The daemon drops the frames that it has no time for, so the video plays as slowly as needed.
    fps = min(1 / (SLACK * float(np.median(frame_s))), HOST_FPS)
    heard_px = stream(settings, INT8, fps, lambda *it: orin.run(programs / "gazed", *it).stdout)
    compare(heard_px, expected_px, folder)
    shutil.rmtree(home)


def stream(settings, backend, fps, run_gazed):
    """The gaze that `gazed listen` hears in each frame from its first on, or NaN."""
    # What the slippage check corrects depends on which frames it has time for, so it is off.
    pace = f"cameras.right.fps = {fps}\ncalibration.slippage = false\n"
    settings.write_text(f'backend = "{backend}"\n{SETTINGS}{pace}')
    click.echo(f"Streaming at {fps:.1f} frames a second")
    listen, heard = [*GAZED, "listen", "--udp", ADDRESS], settings.with_name("heard.jsonl")
    with (
        heard.open("w") as lines,
        subprocess.Popen(listen, stdout=lines, stderr=subprocess.PIPE) as listener,
    ):
        try:
            listener.stderr.readline()  # it says that it is waiting
            log = run_gazed("run", "--config", settings)
            time.sleep(1)
        finally:
            listener.terminate()
    click.echo(log, nl=False)
    require(backend in log, f"the daemon did not use {backend}")
    samples = [it for it in map(json.loads, heard.read_text().splitlines()) if it["right"]]
    require(any(it["valid"] for it in samples), "`gazed listen` heard no gaze")
    frames = [round((it["capture_ns"] - samples[0]["capture_ns"]) * fps / 1e9) for it in samples]
    gaze_px = np.full((frames[-1] + 1, 2), np.nan)
    gaze_px[frames] = np.array([(it["gaze_x"], it["gaze_y"]) for it in samples], float)
    return gaze_px


def on_host(*arguments):
    return subprocess.check_output([*GAZED, *arguments], stderr=subprocess.STDOUT, text=True)


def compare(heard_px, expected_px, folder):
    frames = int(cv2.VideoCapture(str(folder / "eye.avi")).get(cv2.CAP_PROP_FRAME_COUNT))

    def placings(gaze_px):
        """Samples carry no frame number, so frames dropped at the ends leave a choice."""
        spare = max(frames - len(gaze_px), 0)
        for first in range(spare + 1):
            yield np.pad(gaze_px, ((first, spare - first), (0, 0)), constant_values=np.nan)

    heard_px, expected_px = min(
        product(placings(heard_px), placings(expected_px)),
        key=lambda pair: np.nanmean(np.abs(pair[0] - pair[1])),
    )
    both = ~np.isnan(heard_px + expected_px)[:, 0]
    lens = load_lens(folder / "scene.json")
    apart_deg = angles_deg(lens.rays(expected_px[both]), lens.rays(heard_px[both]))
    with_gaze = np.count_nonzero(~np.isnan(expected_px[:, 0]))
    click.echo(
        f"Of {frames} frames, {with_gaze} have gaze in FP32, and {both.sum()} of those in INT8. "
        f"They differ by {apart_deg.mean():.3f}° on average, "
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
        click.secho("This computer", bold=True)
        expected_px = stream(prepared / "gazed.toml", FP32, HOST_FPS, on_host)
        for layout in layouts or LAYOUTS:
            boot(prepared, layout, expected_px)
        return
    arm_python()
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        offline = [Path(__file__).with_name("under_qemu.sh"), sys.executable, "-m", __spec__.name]
        sys.exit(subprocess.call([*offline, "--prepared", folder, *layouts]))


if __name__ == "__main__":
    first_boot()
