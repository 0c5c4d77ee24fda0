"""Larumbe-Bergera et al. (2021): six eye landmarks from a fine-tuned ResNet-50."""

import math
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from edge.tracking.face.tracker import REGION_APART_PX
from training.augment import Dice, View, matrices
from training.face import resnet, strips
from training.face.method import FaceMethod
from training.losses import binary_loss, masked_mean
from training.method import Network
from training.pretrained import download_weights, read_weights

WIDTH, HEIGHT = 256, 128
HEAD = (resnet.FEATURES, 1024, 512, 256, 12)
FROZEN_SHARE = 500 / 5500  # of the paper's epochs
FROZEN_RATE, UNFROZEN_RATE = 6e-4, 4e-5
# The published kernels are about ten times the usual size, which slows Adam by as much.
KERNEL_SCALE = 0.1
RESTING_X = (-0.5, 0.5, -0.72, -0.28, 0.28, 0.72)  # in distances between the eyes


class Landmarks(nn.Module):
    """Gives x and y of six points from the middle, then each eye's chance of being closed."""

    resting_px: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.backbone = resnet.resnet50()
        layers = [layer for sides in pairwise(HEAD) for layer in (nn.Linear(*sides), nn.ELU())]
        self.head = nn.Sequential(*layers)
        self.closed = nn.Sequential(nn.Linear(resnet.FEATURES, 64), nn.ELU(), nn.Linear(64, 2))
        resting_px = torch.tensor([(x * REGION_APART_PX, 0) for x in RESTING_X]).flatten()
        self.register_buffer("resting_px", resting_px, persistent=False)

    def features(self, pixels: Tensor) -> Tensor:
        return self.backbone(torch.cat([pixels / 127.5 - 1] * 3, 1))

    def points_px(self, features: Tensor) -> Tensor:
        return self.resting_px + REGION_APART_PX * self.head(features)

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.features(pixels)
        return torch.cat([self.points_px(features), self.closed(features).sigmoid()], 1)


class LarumbeMethod(FaceMethod):
    BATCH = {"cpu": 16, "cuda": 64}  # noqa: RUF012
    REPLAYABLE = False  # the step changes when the backbone thaws

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.landmarks = Landmarks()
        self._pretrained = False

    def start_from(self, models: Path) -> None:
        backbone = self.landmarks.backbone
        backbone.load_state_dict(read_weights(models, backbone.state_dict(), "ResNet-50"))
        resnet.scale_kernels(backbone, KERNEL_SCALE)
        self._pretrained = True

    def optimizers(self) -> list[torch.optim.Optimizer]:
        if not self._pretrained:
            self.start_from(download_weights(resnet.WEIGHTS))
        # The head for closed eyes is ours. It keeps pace with features that it may not change.
        closed = list(self.landmarks.closed.parameters())
        papers = [*self.landmarks.backbone.parameters(), *self.landmarks.head.parameters()]
        groups: list[dict] = [{"params": papers}, {"params": closed, "lr": 10 * FROZEN_RATE}]
        return [torch.optim.Adam(groups, FROZEN_RATE, (0.9, 0.999), eps=1e-7, fused=True)]

    def pace(self, progress: float) -> float:
        thawed = progress >= FROZEN_SHARE
        # Normalisation follows our images from the start, or thawing would change every feature.
        if self.landmarks.backbone.get_parameter("conv1.weight").requires_grad != thawed:
            self.landmarks.backbone.requires_grad_(thawed)
        return UNFROZEN_RATE / FROZEN_RATE if thawed else 1.0

    def losses(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        view = _random_region(labels)
        points_px = labels[:, strips.POINTS].view(-1, 6, 2)
        truth_px = torch.stack([view.point_seen(point) for point in points_px.unbind(1)], 1)
        mirrored = view.matrix[:, 0, :1] < 0
        swapped_px = torch.cat([truth_px[:, :2].flip(1), truth_px[:, 2:].flip(1)], 1)
        truth_px = swapped_px.where(mirrored[..., None], truth_px)
        closed = labels[:, strips.CLOSED].flip(1).where(mirrored, labels[:, strips.CLOSED])

        regions = view.sample(images.float(), WIDTH, HEIGHT)
        with torch.autocast(regions.device.type, torch.bfloat16, enabled=regions.is_cuda):
            features = self.landmarks.features(regions)
        features = features.float()
        found_px = self.landmarks.points_px(features).view(-1, 6, 2)
        return {
            "landmarks": normalised_l1(found_px, truth_px),
            "closed": binary_loss(self.landmarks.closed(features.detach()), closed),
        }

    def networks(self) -> dict[str, Network]:
        return {"landmarks": Network(self.landmarks, (1, HEIGHT, WIDTH))}


def normalised_l1(found_px: Tensor, truth_px: Tensor) -> Tensor:
    """The paper's equation 1, over the labelled points of (n, 6, 2)."""
    apart_px = (truth_px[:, :1] - truth_px[:, 1:2]).norm(dim=2)
    errors = (found_px - truth_px.nan_to_num()).abs().sum(2) / apart_px.nan_to_num(1.0)
    return masked_mean(errors, (truth_px[..., 0] + apart_px).isfinite())


def _random_region(labels: Tensor) -> View:
    """The paper's flips, rotations and scales, around a centre as rough as the detector's."""
    dice = Dice(labels)
    step = strips.APART_PX / REGION_APART_PX / dice.between(0.75, 1.25)
    angle, mirror = math.radians(25) * dice.between(-1, 1), 1 - 2.0 * dice.chance(0.5)
    cos, sin = step * angle.cos(), step * angle.sin()
    centre = torch.stack([dice.normal(5), dice.normal(5)], 1)
    return View(matrices(cos * mirror, -sin, sin * mirror, cos), centre)
