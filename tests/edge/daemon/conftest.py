import os
import threading
import time
import tty
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest

from benchmarks import daemon_rig as rig
from edge.calibrating.files import save_calibration
from firmware_bridge import GazeReader

EYE_PX = 192
PATIENCE_S = 60


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def times_when(openness):
    times = np.arange(0, 20, 0.01).tolist()
    return [time_s for time_s in times if rig.HEADSET.truth(time_s).openness == openness]


@pytest.fixture(scope="session")
def jpegs():
    open_s, closed_s = times_when(1)[:8], times_when(0)[:8]
    return {
        "right": rig.eye_jpegs("right", open_s, EYE_PX),
        "left": rig.eye_jpegs("left", open_s, EYE_PX),
        "closed": rig.eye_jpegs("right", closed_s, EYE_PX),
        "scene": [rig.jpeg_of(rig.HEADSET.pixels("scene", time_s)) for time_s in (0, 0.1)],
    }


@pytest.fixture(scope="session")
def calibration_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("calibration") / "true.json"
    save_calibration(path, rig.true_calibration(EYE_PX))
    return path


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


class Player:
    """Plays network cameras at 50 Hz. A test swaps their `frames` and `clock` to make faults."""

    def __init__(self, frames):
        self.frames = dict(frames)
        self.cameras = {name: rig.NetworkCamera() for name in frames}
        self.clock = lambda: None
        self.tick = 0
        self.lock = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._play)
        self._thread.start()

    def _play(self):
        while not self._stop.wait(0.02):
            self.tick += 1
            with self.lock:
                for name, camera in self.cameras.items():
                    if frames := self.frames[name]:
                        camera.send(frames[self.tick % len(frames)], self.clock())

    def arguments(self):
        options = {"right": "--eye", "left": "--eye", "scene": "--scene"}
        return [word for name, it in self.cameras.items() for word in (options[name], it.url)]

    def close(self):
        self._stop.set()
        self._thread.join()
        for camera in self.cameras.values():
            camera.close()


@pytest.fixture
def play(jpegs, stack):
    return lambda *names: stack.enter_context(closing(Player({n: jpegs[n] for n in names})))


class Stream:
    """Reads a daemon's samples, and holds every one to the rules that always apply."""

    def __init__(self, reader):
        self.reader = reader
        self.last = None

    def read(self, timeout_s=1):
        if sample := self.reader.read(timeout_s):
            assert self.last is None or sample.capture_ns > self.last.capture_ns
            assert sample.valid == (sample.reason is None)
            if sample.valid:
                assert any(eye and eye.x is not None for eye in (sample.left, sample.right))
            self.last = sample
        return sample

    def until(self, condition):
        """The first sample captured from now on that meets the condition."""
        since_ns, deadline = time.monotonic_ns(), time.monotonic() + PATIENCE_S
        while True:
            sample = self.read()
            if sample and sample.capture_ns >= since_ns and condition(sample):
                return sample
            assert time.monotonic() < deadline, f"timed out; the last sample was {self.last}"

    def rest(self):
        return list(iter(lambda: self.read(0), None))


def both_eyes(sample):
    return sample.valid and sample.left and sample.right and not sample.lost_cameras


@pytest.fixture
def start(stack):
    """Starts `gazed run`, with its UDP stream as `.stream`."""

    def start(*arguments, **options):
        reader = stack.enter_context(GazeReader.udp(0, "127.0.0.1"))
        daemon = rig.Daemon(*arguments, "--udp", f"127.0.0.1:{reader.port}", **options)
        daemon.stream = Stream(reader)
        stack.callback(daemon.close)
        stack.callback(lambda: print(daemon.log))  # pytest shows it if the test fails
        return daemon

    return start


class Line:
    """A pty under a lasting name, whose far end is read as a microcontroller would."""

    def __init__(self, path):
        self.path = path
        self.plug()

    def plug(self):
        self.far, self._near = os.openpty()
        tty.setraw(self._near)
        os.set_blocking(self.far, False)
        self.path.unlink(missing_ok=True)
        self.path.symlink_to(os.ttyname(self._near))

    def read(self):
        try:
            return os.read(self.far, 1 << 16)
        except BlockingIOError:
            return b""

    def close(self):
        self.path.unlink()
        os.close(self.far)
        os.close(self._near)


@pytest.fixture
def line(tmp_path, stack):
    return stack.enter_context(closing(Line(tmp_path / "line")))


def write_video(path, frames, fps=50):
    size = frames[0].shape[1::-1]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, size)
    for pixels in frames:
        writer.write(cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels)
    writer.release()
    return path
