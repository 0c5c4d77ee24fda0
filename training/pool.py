"""The data layer: labelled images, and a store of rendered ones that workers keep renewing."""

import itertools
import multiprocessing
from collections import deque
from concurrent.futures import Future, ProcessPoolExecutor

import torch
from torch import Tensor

from training.drawing import Draw, Examples, draw_examples, prepare_worker

CHUNK = 64
USES = 16  # of each rendered image; drawing more would take cores from training, for little gain
HEAD_START = 20000  # these come sooner, or the first few would be learned by heart
STORE_BYTES = {"cpu": 2 << 30, "cuda": 24 << 30}


class Pool:
    """Lives on the training device, and samples without waiting for it."""

    def __init__(
        self,
        real: list[Examples],
        real_share: float,
        draw: Draw,
        seed: tuple[int, ...],
        workers: int,
        device: torch.device,
    ) -> None:
        self._real = [[torch.from_numpy(part).to(device) for part in each] for each in real]
        self._real_share, self._draw, self._device = real_share, draw, device
        self._seeds = ((*seed, number) for number in itertools.count())
        first = draw_examples(draw, next(self._seeds), CHUNK)

        room = STORE_BYTES[device.type]
        if device.type == "cuda":
            room = min(room, torch.cuda.mem_get_info(device)[0] // 3)
        self._capacity = room // first.images.nbytes * CHUNK
        self._rendered = [
            torch.empty((self._capacity, *part.shape[1:]), dtype=part.dtype, device=device)
            for part in map(torch.from_numpy, first)
        ]
        self._filled = torch.zeros((), device=device)
        self.drawn = 0
        self._store(first)

        spawn = multiprocessing.get_context("spawn")
        self._workers = ProcessPoolExecutor(workers, spawn, prepare_worker)
        self._pending = deque(self._order() for _ in range(4 * workers))

    def renew(self, sampled: int, at_least: int = 0) -> None:
        """Stores what the workers have finished, waiting until `at_least` have been drawn."""
        wanted = min(HEAD_START, sampled / 3) + sampled / USES
        while self.drawn < at_least or (self._pending[0].done() and self.drawn < wanted):
            self._store(self._pending.popleft().result())
            self._pending.append(self._order())

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Each labelled folder gets an equal part of the real share, whatever its size."""
        each = max(1, int(count * self._real_share / max(1, len(self._real))))
        parts = [self._pick(real, len(real[0]), each) for real in self._real]
        parts.append(self._pick(self._rendered, self._filled, max(0, count - each * len(parts))))
        images, labels = zip(*parts, strict=True)
        return torch.cat(images), torch.cat(labels)

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)

    def _pick(self, source: list[Tensor], filled: Tensor | int, count: int) -> list[Tensor]:
        rows = (torch.rand(count, device=self._device) * (filled - 0.1)).long()
        return [part[rows] for part in source]

    def _order(self) -> Future[Examples]:
        return self._workers.submit(draw_examples, self._draw, next(self._seeds), CHUNK)

    def _store(self, examples: Examples) -> None:
        start = self.drawn % self._capacity
        for store, part in zip(self._rendered, examples, strict=True):
            store[start : start + CHUNK].copy_(torch.from_numpy(part), non_blocking=True)
        self.drawn += CHUNK
        self._filled.fill_(min(self.drawn, self._capacity))
