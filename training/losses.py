"""Loss terms over partly labelled batches, with fixed shapes so that a GPU can replay them."""

from torch import Tensor
from torch.nn import functional


def masked_mean(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp_min(1)


def binary_loss(logit: Tensor, target: Tensor) -> Tensor:
    """A target of NaN is unknown."""
    loss = functional.binary_cross_entropy_with_logits(logit, target.nan_to_num(), reduction="none")
    return masked_mean(loss, target.isfinite())
