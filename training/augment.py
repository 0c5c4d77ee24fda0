"""Random views and exposures of a batch, computed on the training device."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Dice:
    """One random number for each image of a batch."""

    def __init__(self, batch: Tensor, trailing: int = 0) -> None:
        self._shape, self._device = (len(batch), *[1] * trailing), batch.device

    def between(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self._shape, device=self._device)

    def normal(self, deviation: float | Tensor = 1.0) -> Tensor:
        return deviation * torch.randn(self._shape, device=self._device)

    def chance(self, probability: float) -> Tensor:
        return self.between(0, 1) < probability


class View(NamedTuple):
    """A canvas point is `matrix @ view point + centre`, each in pixels from the image's middle."""

    matrix: Tensor  # (n, 2, 2)
    centre: Tensor  # (n, 2)

    def inverse(self) -> Tensor:
        a, b, c, d = self.matrix.flatten(1).unbind(1)
        return matrices(d, -b, -c, a) / (a * d - b * c)[:, None, None]

    def zoom(self) -> Tensor:
        """View pixels for each of the canvas's, by area."""
        a, b, c, d = self.matrix.flatten(1).unbind(1)
        return (a * d - b * c).abs().rsqrt()

    def point_seen(self, canvas_px: Tensor) -> Tensor:
        return (self.inverse() * (canvas_px - self.centre)[:, None]).sum(2)

    def point_on_canvas(self, view_px: Tensor) -> Tensor:
        return (self.matrix * view_px[:, None]).sum(2) + self.centre

    def shape_seen(self, shape: Tensor) -> Tensor:
        inverse = self.inverse()
        return product(product(inverse, shape), inverse.mT)

    def sample(
        self, images: Tensor, width: int, height: int, frame: Tensor | None = None
    ) -> Tensor:
        """`frame` crops the canvas first: (n, 2, 2), its least x and y and then its most."""
        x, y = (torch.arange(n, device=images.device) - (n - 1) / 2 for n in (width, height))
        axes = []
        for axis, side in enumerate((images.shape[3], images.shape[2])):
            along, down = (self.matrix[:, axis, :, None, None] * (2 / side)).unbind(1)
            centre = self.centre[:, axis, None, None] * (2 / side)
            axes.append(along * x + (down * y[:, None] + centre))
            if frame is not None:
                axes[-1].clamp_(*(frame[:, :, axis, None, None] * (2 / side)).unbind(1))
        grid = torch.stack(axes, 3)
        return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def matrices(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    return torch.stack([a, b, c, d], 1).view(-1, 2, 2)


def product(left: Tensor, right: Tensor) -> Tensor:
    # Not matmul, which a GPU rounds to ten bits: too coarse for sub-pixel labels.
    return (left[..., None] * right[:, None]).sum(2)


def scaling(x: Tensor, y: Tensor) -> Tensor:
    return matrices(x, torch.zeros_like(x), torch.zeros_like(x), y)


def random_turn(dice: Dice, deviation_deg: float, quarter_turns: float) -> Tensor:
    """A small rotation, often mirrored or upside down; `quarter_turns` is a probability."""
    angle = dice.normal(math.radians(deviation_deg))
    angle += math.pi * (dice.chance(0.5) + dice.chance(quarter_turns) / 2)
    mirror = 1 - 2.0 * dice.chance(0.5)
    return matrices(angle.cos() * mirror, -angle.sin(), angle.sin() * mirror, angle.cos())


def expose(pixels: Tensor) -> Tensor:
    """The same scene through another lens and sensor, in whole grey levels.

    It works in place on a copy, because on a CPU new tensors cost more than the arithmetic.
    """
    dice = Dice(pixels, trailing=3)
    light = pixels / 255
    soft = functional.pad(light, (1, 1, 1, 1), "replicate")
    soft = (soft[..., :-2] + soft[..., 1:-1]).add_(soft[..., 2:])
    soft = (soft[..., :-2, :] + soft[..., 1:-1, :]).add_(soft[..., 2:, :]).div_(9)
    light.lerp_(soft, dice.between(-0.6, 1) * dice.chance(0.4))
    ghost = soft.flip(0, 2)  # another image stands in for a reflected room
    light.lerp_(ghost, dice.between(0, 0.3) * dice.chance(0.12))

    patches = torch.randn(len(pixels), 1, 3, 3, device=pixels.device) * dice.between(0, 0.18)
    down, across = (_spreading(side, pixels.device) for side in pixels.shape[2:])
    light.mul_(down @ (patches + dice.normal(0.15)).exp() @ across.T).clamp_(1e-4, 1)
    # A steep gamma darkens an image but leaves its glints white; dark images are spared.
    darkening = dice.chance(0.15) * dice.between(0, 1.3) * light.mean((1, 2, 3), keepdim=True) * 1.5
    light.log_().mul_((dice.normal(0.2) + darkening).exp()).exp_()
    veil = dice.between(0, 0.45) * dice.chance(0.2)
    gain = 255 * (1 - dice.between(0, 0.6) * dice.chance(0.15))
    light.mul_(gain * (1 - veil)).add_(gain * veil)
    strength = dice.between(0, 1) ** 3 * 0.64 * light.mean((1, 2, 3), keepdim=True).sqrt()
    return light.addcmul_(torch.randn_like(light[:1]), strength).clamp_(0, 255).round_()


def _spreading(side: int, device: torch.device) -> Tensor:
    """(side, 3): interpolates three values along a side."""
    places, knots = torch.linspace(0, 2, side, device=device), torch.arange(3, device=device)
    return (1 - (places[:, None] - knots).abs()).relu()
