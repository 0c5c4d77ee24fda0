"""People who take turns with a virtual headset, whose cameras are served on loopback."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import cv2

from benchmarks.daemon_rig import NetworkCamera, jpeg_of
from edge.simulator.eyeball import EYE_SIZE_PX
from edge.simulator.headset import VirtualHeadset
from edge.simulator.scene import SCENE_SIZE
from firmware_bridge.sample import CameraName

EYE_HZ, EYE_FRAMES_A_SCENE_FRAME = 20, 2
STARE = "points,reach_deg=0"  # the task of looking at the marker with the head still


@dataclass(frozen=True)
class Situation:
    person: str  # options of `sim:`, as is `seat`
    seat: str = "seat=0"
    task: str = "explore"
    worn: bool = True
    light: float = 1.0
    eye_px: int = EYE_SIZE_PX
    scene_sizes: tuple[tuple[int, int], ...] = (SCENE_SIZE,)  # and any that it has just had
    unplugged: frozenset[CameraName] = frozenset()

    @property
    def headset(self) -> VirtualHeadset:
        when = "slip_s=0" if self.worn else "slip_s=1e12,off_s=1e12"
        return _headset(f"sim:{self.person},{self.seat},task={self.task},{when}")


_headset = lru_cache(maxsize=64)(VirtualHeadset)


class World:
    """Every frame bears its time, so a sample is judged by the frame it came from, however late."""

    def __init__(self, cameras: Sequence[CameraName], first: Situation) -> None:
        self.now = first
        self.shown: list[tuple[int, Situation]] = []  # by each frame's microsecond
        self.cameras = {name: NetworkCamera() for name in cameras}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._play)
        self._thread.start()

    def change(self, **changes: Any) -> None:
        self.now = replace(self.now, **changes)

    def wait(self, seconds: float) -> None:
        """Counted in frames, so that a busy machine sees as many as an idle one."""
        last = len(self.shown) + seconds * EYE_HZ
        while len(self.shown) < last and self._thread.is_alive():
            time.sleep(0.5 / EYE_HZ)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        for camera in self.cameras.values():
            camera.close()

    def _play(self) -> None:
        while not self._stop.wait(-time.monotonic() % (1 / EYE_HZ)):
            now, time_us = self.now, time.monotonic_ns() // 1000
            jpegs = {
                name: _jpeg(now, name, time_us / 1e6)
                for name in self.cameras
                if name not in now.unplugged
                and (name != "scene" or len(self.shown) % EYE_FRAMES_A_SCENE_FRAME == 0)
            }
            self.shown.append((time_us, now))
            for name, camera in self.cameras.items():
                if name in now.unplugged:
                    camera.unplug()
                elif name in jpegs:
                    camera.send(jpegs[name], time_us / 1e6)


def _jpeg(now: Situation, camera: CameraName, time_s: float) -> bytes:
    pixels = now.headset.pixels(camera, time_s)
    if camera != "scene":
        pixels = cv2.resize(pixels, (now.eye_px, now.eye_px))
        return jpeg_of(cv2.convertScaleAbs(pixels, alpha=now.light))
    pixels = cv2.resize(pixels, now.scene_sizes[0])
    pixels[:8, :8] = round(time_s * 1000) % 256  # or a still scene would be a frozen camera
    return jpeg_of(pixels)
