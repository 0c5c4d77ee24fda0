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
        (group,) = self.param_groups
        weights = group["params"]
        # Padding with zeros changes nothing, and lets all layers share each matrix product.
        rows, columns = max(map(len, weights)), max(each[0].numel() for each in weights)
        updates = weights[0].new_zeros(len(weights), rows, columns)
        for each, update in zip(weights, updates, strict=True):
            if not (state := self.state[each]):
                state["momentum"] = torch.zeros_like(each)
            ahead = each.grad.lerp(state["momentum"].lerp_(each.grad, 1 - MOMENTUM), MOMENTUM)
            update[: len(each), : each[0].numel()] = ahead.flatten(1)
        updates = _orthogonal(updates) * group["lr"]
        torch._foreach_mul_(weights, 1 - WEIGHT_DECAY * group["lr"])
        for each, update in zip(weights, updates, strict=True):
            each -= update[: len(each), : each[0].numel()].reshape(each.shape)


def _orthogonal(matrices: Tensor) -> Tensor:
    """Newton–Schulz iterations, which bring every singular value near 1."""
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        correction = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, correction, matrices, beta=3.4445)
    return matrices
