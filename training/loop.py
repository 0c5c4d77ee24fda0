"""The one training loop, for every method."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from edge.models.manifest import read_manifest
from training.checkpoint import CHECKPOINT, Checkpoint, Progress
from training.drawing import Examples
from training.method import Method, Network
from training.pool import Pool
from training.quantizing import Twin
from training.saving import save_models

REPORT_EVERY_S = 2.0
SAVE_EVERY_S = 30.0
MOST_CORES = 32  # each worker holds its own copy of the labelled faces
# The most that the last phase takes. It gains little after that.
INT8_SHARE, INT8_MINUTES, INT8_STEPS = 0.2, 3.0, 1000
INT8_FIRST_IMAGES = 128  # their peaks are the first ceilings
Step = Callable[[], dict[str, Tensor]]
Losses = Callable[[Tensor, Tensor], dict[str, Tensor]]  # in place of a method's own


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

    def batch_of(self, method: Method) -> int:
        return self.batch or method.BATCH[self.device]

    def phases(self, method: Method) -> tuple["Plan", "Plan"]:
        """The main one, and the last, for INT8. They share the minutes."""
        minutes = min(INT8_MINUTES, INT8_SHARE * self.minutes) if method.FOR_INT8 else 0
        steps = min(INT8_STEPS, math.ceil(INT8_SHARE * self.steps)) if self.steps else INT8_STEPS
        last = replace(self, minutes=minutes, steps=steps)
        return replace(self, minutes=self.minutes - minutes), last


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
    method: Method,
    real: list[Examples],
    plan: Plan,
    out: Path,
    run: dict[str, Any],
    losses: Losses | None = None,
) -> Progress:
    """Goes on from `out`'s checkpoint, if it has one. `run` describes the data, in JSON values."""
    device = torch.device(plan.device)
    torch.backends.cudnn.benchmark = True
    method.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizers = method.optimizers()
    checkpoint = Checkpoint(out / CHECKPOINT, {"method": method.name, **run}, method, optimizers)
    progress = checkpoint.restore()
    checkpoint.save(progress)  # an unwritable folder should fail now, not after the work

    batch = plan.batch_of(method)
    plan, int8_plan = plan.phases(method)
    with closing(_open_pool(method, real, plan, progress.steps)) as pool:
        pool.renew(0, at_least=min(8, plan.steps or 8) * batch)
        step: Step = partial(
            _step, lambda: (losses or method.losses)(*pool.sample(batch)), optimizers
        )
        pace = _pacer(method, optimizers)
        if device.type == "cuda" and method.REPLAYABLE:
            pace(plan.share_done(progress))  # recording takes a few real steps
            step = _replayed(step)
        try:
            _repeat("Training", step, batch, pace, pool, plan, checkpoint.save, progress)
            _check_finite(method.parameters())
            checkpoint.save(progress)  # the last phase is short, so it starts over if interrupted
            networks, int8_work = _finish_networks(method, pool, int8_plan)
        except KeyboardInterrupt:
            checkpoint.save(progress)
            tqdm.write("Saved. The same command goes on from here.", sys.stderr)
            raise
    work = _work(progress, batch, plan) | ({"for_int8": int8_work} if int8_work else {})
    save_models(method, out, run | work, networks)
    checkpoint.path.unlink()
    return progress


def train_for_int8(
    method: Method, real: list[Examples], plan: Plan, out: Path, run: dict[str, Any], source: Path
) -> int:
    """The last phase alone, for a method that was started from the models in `source`."""
    out.mkdir(parents=True, exist_ok=True)
    method.to(plan.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    with closing(_open_pool(method, real, plan, 0)) as pool:
        networks, work = _finish_networks(
            method, pool, replace(plan, steps=plan.steps or INT8_STEPS)
        )
    provenance = read_manifest(source).provenance | {"for_int8": run | work}
    save_models(method, out, provenance, networks)
    return work["steps"]


def _open_pool(method: Method, real: list[Examples], plan: Plan, steps_done: int) -> Pool:
    torch.manual_seed(plan.seed + steps_done)
    seed, device = (plan.seed, steps_done), torch.device(plan.device)
    return Pool(real, method.REAL_SHARE, method.draw, seed, plan.workers, device)


def _finish_networks(
    method: Method, pool: Pool, plan: Plan
) -> tuple[dict[str, Network], dict[str, Any]]:
    """The networks to save, trained for INT8 if the method is, and the work that this took."""
    networks, batch = method.eval().networks(), plan.batch_of(method)
    if not method.FOR_INT8:
        return networks, {}
    pool.renew(0, at_least=INT8_FIRST_IMAGES)
    first = method.network_inputs(*pool.sample(INT8_FIRST_IMAGES))
    twins = {role: Twin(networks[role].module, first[role]) for role in networks}
    optimizers: list[torch.optim.Optimizer] = [twin.optimizer for twin in twins.values()]

    def pace(done: float) -> None:
        for twin in twins.values():
            twin.pace(done)

    def losses() -> dict[str, Tensor]:
        inputs = method.network_inputs(*pool.sample(batch))
        return {role: twin.loss(inputs[role]) for role, twin in twins.items()}

    step, progress = partial(_step, losses, optimizers), Progress()
    _repeat("Training for INT8", step, batch, pace, pool, plan, lambda _: None, progress)
    finished = {role: networks[role]._replace(module=twins[role].finished()) for role in twins}
    _check_finite(each for network in finished.values() for each in network.module.parameters())
    return finished, _work(progress, batch, plan)


def _work(progress: Progress, batch: int, plan: Plan) -> dict[str, Any]:
    hardware = torch.cuda.get_device_name() if plan.device == "cuda" else "CPU"
    seconds = round(progress.seconds)
    return {"steps": progress.steps, "batch": batch, "seconds": seconds, "hardware": hardware}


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
    title: str,
    step: Step,
    batch: int,
    pace: Callable[[float], None],
    pool: Pool,
    plan: Plan,
    save: Callable[[Progress], None],
    progress: Progress,
) -> None:
    started = time.monotonic() - progress.seconds
    reported = saved = progress.seconds
    first_step = progress.steps
    layout = title + " {percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}"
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
                save(progress)
                if bar.disable:
                    line = (
                        f"{title} {done:.0%}, step {progress.steps}, {pool.drawn} drawn: {summary}"
                    )
                    print(line, file=sys.stderr)


def _check_finite(tensors: Iterable[Tensor]) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise RuntimeError("training diverged; check the labels, or try another --seed and --out")


def _step(batch_losses: Step, optimizers: list[torch.optim.Optimizer]) -> dict[str, Tensor]:
    for optimizer in optimizers:
        optimizer.zero_grad()
    losses = batch_losses()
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
