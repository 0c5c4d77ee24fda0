"""The inside of the GPU's process: the only one that loads TensorRT or CUDA."""

import faulthandler
import json
import logging
import mmap
import os
import resource
import signal
import socket
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from edge.core.processes import end_with_parent
from edge.inference.builder import build_plan, load_tensorrt
from edge.inference.cache import read_entry, write_entry
from edge.inference.cuda import Replay, open_gpu
from edge.inference.engine import Engine
from edge.inference.gpu_process import DONE, MESSAGE_BYTES, SHARED_BYTES, SLOTS, shared_arrays

log = logging.getLogger(__name__)

PROGRESS_S = 1.0
ERROR_CHARACTERS = 2000


class Worker:
    """Its methods are the requests. Nothing is ever freed: the parent ends the process instead."""

    def __init__(self, memory: mmap.mmap) -> None:
        self._memory = memory
        self._loaded: list[tuple[Replay, np.ndarray, np.ndarray]] = []

    def tensorrt(self) -> dict[str, Any]:
        tensorrt = load_tensorrt()
        return {"tensorrt": tensorrt.version, "strongly_typed": tensorrt.strongly_typed}

    def gpu(self) -> dict[str, Any]:
        gpu = open_gpu()
        return {
            "gpu": gpu.name,
            "capability": gpu.capability,
            "multiprocessors": gpu.multiprocessors,  # a power mode can switch some off
            "cuda": gpu.cuda_version,
        }

    def compile(self, model: str) -> int:
        """The size of a plan, which TensorRT-RTX can make without a GPU."""
        return len(build_plan(Path(model), SLOTS))

    def build(self, model: str, plan_file: str, timing_file: str) -> dict[str, Any]:
        with open_gpu().current():
            plan = build_plan(Path(model), SLOTS, Path(timing_file))
        write_entry(Path(plan_file), plan)
        return self._start(plan)

    def load(self, plan_file: str) -> dict[str, Any]:
        return self._start(read_entry(Path(plan_file)) or b"")

    def launch(self, number: int) -> None:
        replay, images, values = self._loaded[number]
        values[:] = replay.run(images)

    def _start(self, plan: bytes) -> dict[str, Any]:
        with (gpu := open_gpu()).current():
            engine = Engine(plan, SLOTS)
            shapes = engine.input_shape, engine.output_shape
            replay = Replay(gpu, *shapes, engine.enqueue)
        self._loaded.append((replay, *shared_arrays(self._memory, *shapes)))
        return {"number": len(self._loaded) - 1, "shapes": shapes, "graph": bool(replay.graph)}


class _Progress(logging.Filter):
    """Thins TensorRT's flood of details to enough for the parent to see it at work."""

    _next_s = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno > logging.DEBUG:
            return True
        if due := time.monotonic() >= self._next_s:
            self._next_s = time.monotonic() + PROGRESS_S
        return due


def serve() -> None:
    parent, channel_fd, memory_fd = map(int, sys.argv[1:])
    end_with_parent()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd's is for the parent, which ends us
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # it would hold pictures of the wearer
    faulthandler.enable()
    logging.basicConfig(format="%(levelname)s %(message)s", level=logging.DEBUG)
    logging.root.handlers[0].addFilter(_Progress())
    channel, worker = socket.socket(fileno=channel_fd), Worker(mmap.mmap(memory_fd, SHARED_BYTES))
    try:
        if os.getppid() == parent:  # or it had ended before we asked to end with it
            while message := channel.recv(MESSAGE_BYTES):
                channel.send(_answer(worker, message))
    finally:
        os._exit(1)  # CUDA's own clean-up can hang or abort


def _answer(worker: Worker, message: bytes) -> bytes:
    try:
        if len(message) == 1:
            worker.launch(message[0])
            return DONE
        logging.disable(logging.NOTSET)
        request, arguments = json.loads(message)
        reply = json.dumps([getattr(worker, request)(**arguments), None]).encode()
        logging.disable()  # a complaint at every launch would fill the disk
        return reply
    except Exception as error:  # the libraries may raise anything
        log.exception("the request failed")
        text = str(error) if type(error) is RuntimeError else f"the GPU failed ({error!r})"
        return json.dumps([None, text[-ERROR_CHARACTERS:]]).encode()
