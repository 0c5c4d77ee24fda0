"""The one training loop, for every method."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from training.checkpoint import CHECKPOINT, Checkpoint, Progress
from training.drawing import Examples
from training.method import Method
from training.pool import Pool
from training.saving import save_models

REPORT_EVERY_S = 2.0
SAVE_EVERY_S = 30.0
MOST_CORES = 32  # each worker holds its own copy of the labelled faces
Step = Callable[[], dict[str, Tensor]]


@dataclass(frozen=True)
class Plan:
    """The schedule is spread over the minutes or the steps, whichever run out first."""

    minutes: float
    steps: int | None = None
    device: str = "cpu"
    workers: int = 1
    batch: int | None = None
    seed: int = 0

    def share_done(self, progress: Progress) -> float:
        by_steps = progress.steps / self.steps if self.steps else 0.0
        return min(1.0, max(by_steps, progress.seconds / 60 / self.minutes))


def share_machine(device: str | None = None, jobs: int = 1) -> tuple[str, int]:
    """The device, and how many workers draw for each of `jobs`. PyTorch gets the other cores."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    if device == "cuda" and not torch.cuda.is_available():
        raise ValueError("PyTorch finds no GPU here; use --device cpu")
    cores = min(len(os.sched_getaffinity(0)) // jobs, MOST_CORES)
    workers = max(1, cores - 1 if device == "cuda" else cores // 3)
    torch.set_num_threads(max(1, cores - workers))
    return device, workers


def train(
    method: Method, real: list[Examples], plan: Plan, out: Path, run: dict[str, Any]
) -> Progress:
    """Goes on from `out`'s checkpoint, if it has one. `run` describes the data, in JSON values."""
    device = torch.device(plan.device)
    torch.backends.cudnn.benchmark = True
    method.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizers = method.optimizers()
    checkpoint = Checkpoint(out / CHECKPOINT, {"method": method.name, **run}, method, optimizers)
    progress = checkpoint.restore()
    checkpoint.save(progress)  # an unwritable folder should fail now, not after the work

    seed = (plan.seed, progress.steps)
    torch.manual_seed(plan.seed + progress.steps)
    batch = plan.batch or method.BATCH[device.type]
    with closing(Pool(real, method.REAL_SHARE, method.draw, seed, plan.workers, device)) as pool:
        pool.renew(0, at_least=min(8, plan.steps or 8) * batch)
        step: Step = partial(_step, method, optimizers, pool, batch)
        pace = _pacer(method, optimizers)
        if device.type == "cuda" and method.REPLAYABLE:
            pace(plan.share_done(progress))  # recording takes a few real steps
            step = _replayed(step)
        try:
            _repeat(step, batch, pace, pool, plan, checkpoint, progress)
        except KeyboardInterrupt:
            checkpoint.save(progress)
            tqdm.write("Saved. The same command goes on from here.", sys.stderr)
            raise
    _check_finite(method.parameters())
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    work = {"steps": progress.steps, "batch": batch, "seconds": round(progress.seconds)}
    save_models(method, out, run | work | {"hardware": hardware})
    checkpoint.path.unlink()
    return progress


def _pacer(method: Method, optimizers: list[torch.optim.Optimizer]) -> Callable[[float], None]:
    """Sets the learning rates for the share of the run that is done."""
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    full_rates = [float(group["lr"]) for group in groups]

    def pace(done: float) -> None:
        factor = method.pace(done)
        for group, rate in zip(groups, full_rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate * factor)
            else:
                group["lr"] = rate * factor

    return pace


def _repeat(
    step: Step,
    batch: int,
    pace: Callable[[float], None],
    pool: Pool,
    plan: Plan,
    checkpoint: Checkpoint,
    progress: Progress,
) -> None:
    started = time.monotonic() - progress.seconds
    reported = saved = progress.seconds
    first_step = progress.steps
    layout = "Training {percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(total=1.0, initial=plan.share_done(progress), bar_format=layout, disable=None) as bar:
        while (done := plan.share_done(progress)) < 1:
            pace(done)
            losses = step()
            pool.renew((progress.steps - first_step) * batch)
            progress.steps, progress.seconds = progress.steps + 1, time.monotonic() - started
            if progress.seconds - reported < REPORT_EVERY_S:
                continue
            reported = progress.seconds
            _check_finite(losses.values())
            summary = ", ".join(f"{name} {loss:.3f}" for name, loss in losses.items())
            bar.set_postfix_str(summary, refresh=False)
            bar.update(done - bar.n)
            if progress.seconds - saved > SAVE_EVERY_S:
                saved = progress.seconds
                checkpoint.save(progress)
                if bar.disable:
                    line = f"{done:4.0%} step {progress.steps}, {pool.drawn} drawn: {summary}"
                    print(line, file=sys.stderr)


def _check_finite(tensors: Iterable[Tensor]) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise RuntimeError("training diverged; check the labels, or try another --seed and --out")


def _step(
    method: Method, optimizers: list[torch.optim.Optimizer], pool: Pool, batch: int
) -> dict[str, Tensor]:
    method.zero_grad()
    losses = method.losses(*pool.sample(batch))
    torch.stack(list(losses.values())).sum().backward()
    for optimizer in optimizers:
        optimizer.step()
    return {name: loss.detach() for name, loss in losses.items()}


def _replayed(step: Step) -> Step:
    """Small networks spend their time launching kernels; a CUDA graph launches them all at once."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        losses = step()

    def replay() -> dict[str, Tensor]:
        graph.replay()
        return losses

    return replay
