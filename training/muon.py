"""The Muon optimiser (Jordan et al., 2024): momentum, with each update made orthogonal.

PyTorch's own takes neither convolution kernels nor a learning rate that a CUDA graph can vary.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
WEIGHT_DECAY = 0.03


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: list[Tensor], rate: Tensor) -> None:
        super().__init__(weights, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weights in group["params"]:
                if not (state := self.state[weights]):
                    state["momentum"] = torch.zeros_like(weights)
                momentum = state["momentum"].lerp_(weights.grad, 1 - MOMENTUM)
                update = _orthogonal(weights.grad.lerp(momentum, MOMENTUM).flatten(1))
                weights -= group["lr"] * (update.reshape(weights.shape) + WEIGHT_DECAY * weights)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Newton–Schulz iterations, which bring every singular value near 1."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        correction = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, correction, matrix, beta=3.4445)
    return matrix
