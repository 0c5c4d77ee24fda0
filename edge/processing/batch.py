"""Finds the recordings that were named, and processes as many at once as the cores can take."""

import logging
import multiprocessing
import os
import signal
import threading
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from edge.core.errors import describe
from edge.core.processes import end_with_parent
from edge.processing.process import process
from edge.processing.request import Request
from edge.recording import layout
from edge.recording.foreign import refusal_of
from edge.recording.reader import is_one_recording, open_recording
from edge.sources.workers import cores

log = logging.getLogger(__name__)

MAX_DEPTH = 3  # Pupil Capture keeps recordings as DATE/000
CORES_FOR_ONE = 2


class Task(NamedTuple):
    source: Path
    folder: Path


def tasks_of(sources: Sequence[Path], out: Path) -> list[Task]:
    """One recording is made in `out` itself. Otherwise each gets a folder there, by its name."""
    if len(sources) == 1 and is_one_recording(sources[0]):
        return [Task(sources[0], out)]
    if is_one_recording(out):
        raise FileExistsError(f"{out} is a recording; choose a new folder for these")
    tasks: dict[Path, Task] = {}
    for source in sources:
        if source.resolve() == out.resolve():
            raise ValueError(f"{source} is where the results go; choose another --out")
        if not (found := _recordings_in(source, out.resolve(), MAX_DEPTH)):
            open_recording(source)  # it says what is wrong
            raise ValueError(f"{source} holds no recording that is finished")
        for path in found:
            tasks.setdefault(path.resolve(), Task(path, out / _name_of(path, source)))
    if original := next(filter(out.resolve().is_relative_to, tasks), None):
        raise ValueError(f"{out} lies in the recording {original}; choose a folder outside it")
    folder, count = Counter(task.folder for task in tasks.values()).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"{count} recordings would be written to {folder}; name the folder that holds them all"
        )
    return list(tasks.values())


def outcomes(
    tasks: Sequence[Task], request: Request, jobs: int | None
) -> Generator[list[str] | str, None, None]:
    """For each task in turn, its notes or else its error. A bad recording stops no other."""
    if (jobs := min(jobs or max(cores() // CORES_FOR_ONE, 1), len(tasks))) == 1:
        yield from (_attempt(task, request) for task in tasks)
        return
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _begin) as pool:
        try:
            yield from pool.map(_attempt, tasks, [request] * len(tasks))
        except BaseException:  # the pool would first finish what it has begun
            for child in set(multiprocessing.active_children()) - others:
                child.kill()
            raise


def _begin() -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak


def _attempt(task: Task, request: Request) -> list[str] | str:
    try:
        return process(*task, request)
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        return describe(error)


def _recordings_in(path: Path, out: Path, depth: int) -> list[Path]:
    """Those of other formats too, so that they fail by name and are not passed over."""
    if not path.is_dir() or path.resolve() == out:
        return []
    if not os.access(path, os.R_OK | os.X_OK):  # such as a disk's lost+found
        log.warning("%s is left out, because you may not read it.", path)
        return []
    if is_one_recording(path):
        return [path]
    children = sorted(path.iterdir()) if depth and not (path / layout.UNFINISHED).exists() else []
    visible = (child for child in children if not child.name.startswith("."))
    found = [it for child in visible for it in _recordings_in(child, out, depth - 1)]
    return found or [path] * bool(refusal_of(path))


def _name_of(path: Path, source: Path) -> str:
    """A bare number says too little, so it follows its folder's name."""
    whole = path.absolute() if path.name not in ("", "..") else path.resolve()
    depth = max(len(path.relative_to(source).parts), 2 if whole.name.isdigit() else 1)
    return "-".join(whole.parts[1:][-depth:])
