"""The shipped webcam method: one small network, run on a close-up of each eye."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge.models.manifest import FACE_MODELS
from edge.tracking.face.tracker import CLOSE_UP_APART_PX
from training.augment import Dice, View, expose, matrices
from training.compact import CompactMethod
from training.default.networks import Layer, Normalise, folded
from training.face import strips
from training.face.method import FaceMethod
from training.losses import binary_loss, masked_mean
from training.method import Network

WIDTH, HEIGHT, CELL_PX = 64, 48, 4
HIT_PX = 0.05 * CLOSE_UP_APART_PX


class Landmarks(nn.Module):
    """Gives x and y of the pupil, the left corner and the right corner, from the middle. Then
    the chances that the eye is absent, closed or covered, and that the pupil is within HIT_PX.
    """

    cells_px: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            Normalise(), Layer(1, 16, 4, 2), Layer(16, 48, stride=2), Layer(48, 48)
        )
        self.middle = nn.Sequential(Layer(48, 64, stride=2), Layer(64, 64), Layer(64, 64))
        self.coarse = nn.Sequential(Layer(64, 96, stride=2), Layer(96, 96))
        self.to_middle = Layer(96, 64, 1)
        self.to_fine = nn.Sequential(Layer(64, 64), Layer(64, 48, 1))
        self.maps = nn.Sequential(Layer(48, 48), nn.Conv2d(48, 9, 1))
        self.opinions = nn.Sequential(
            Layer(96, 64, 1), nn.Flatten(), nn.Linear(768, 48), nn.ReLU(), nn.Linear(48, 4)
        )
        x, y = (torch.arange(0, side, CELL_PX) + (CELL_PX - side) / 2 for side in (WIDTH, HEIGHT))
        cells_px = torch.stack(torch.meshgrid(x, y, indexing="xy")).flatten(1)
        self.register_buffer("cells_px", cells_px, persistent=False)

    def votes(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's score (n, 3, cells) and vote (n, 3, 2, cells), and the logits (n, 4)."""
        fine = self.fine(pixels)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = middle + functional.interpolate(self.to_middle(coarse), scale_factor=2.0)
        maps = self.maps(fine + functional.interpolate(self.to_fine(middle), scale_factor=2.0))
        maps = maps.reshape(-1, 3, 3, self.cells_px.shape[1])
        return maps[:, :, 0], self.cells_px + CELL_PX * maps[:, :, 1:], self.opinions(coarse)

    def forward(self, pixels: Tensor) -> Tensor:
        scores, votes_px, logits = self.votes(pixels)
        return torch.cat([_elected(scores, votes_px).flatten(1), logits.sigmoid()], 1)


class SmallMethod(FaceMethod, CompactMethod):
    BATCH = {"cpu": 32, "cuda": 192}  # noqa: RUF012
    RATES, FINE_TUNING_RATES = (2e-3, 0.008), (4e-4, 0.002)
    SHIPPED = FACE_MODELS

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.landmarks = Landmarks()

    def losses(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        images = images.float()
        views = [_random_close_up(labels, eye) for eye in range(2)]
        close_ups = torch.cat([view.sample(images, WIDTH, HEIGHT) for view in views])
        truth_px = torch.cat([_points_seen(view, labels, eye) for eye, view in enumerate(views)])
        absent, closed, covered = (
            labels[:, part].T.flatten() for part in (strips.ABSENT, strips.CLOSED, strips.COVERED)
        )
        # Drawn faces have been through one camera already; a second would spoil too many.
        close_ups = expose(close_ups).where(Dice(close_ups, trailing=3).chance(0.5), close_ups)
        scores, votes_px, logits = self.landmarks.votes(close_ups)

        inside = (truth_px[..., 0].abs() < WIDTH / 2) & (truth_px[..., 1].abs() < HEIGHT / 2)
        truth_px = truth_px.nan_to_num()
        distances = (truth_px[..., None] - self.landmarks.cells_px).square().sum(2) / CELL_PX**2
        nearness = (distances / -0.7).softmax(2)
        search = functional.kl_div(scores.log_softmax(2), nearness, reduction="none").sum(2)
        error_px = ((_elected(scores, votes_px) - truth_px).square().sum(2) + 1e-6).sqrt()
        beyond_px = (error_px - labels[:, strips.SLACK].repeat(2)[:, None]).relu()
        # The logarithm keeps eyes that nobody could place from drowning out the clear ones.
        cost = 2 * (beyond_px / 1.5).log1p()
        hit = (error_px[:, 0] < HIT_PX).float().where(inside[:, 0], torch.nan)
        return {
            "search": 0.5 * masked_mean(search, inside),
            "pupil": masked_mean(cost[:, 0], inside[:, 0]),
            "corners": 0.6 * masked_mean(cost[:, 1:], inside[:, 1:]),
            "absent": binary_loss(logits[:, 0], absent),
            "closed": binary_loss(logits[:, 1], closed) + 0.2 * binary_loss(logits[:, 2], covered),
            "hit": 0.3 * binary_loss(logits[:, 3], hit),
        }

    def optimizers(self) -> list[torch.optim.Optimizer]:
        hidden: list[Tensor] = [
            layer.conv.weight for layer in self.modules() if isinstance(layer, Layer)
        ]
        return self.adam_and_muon(hidden, adam_decay=0.01)

    def networks(self) -> dict[str, Network]:
        return {"landmarks": Network(folded(self.landmarks), (1, HEIGHT, WIDTH))}


def _elected(scores: Tensor, votes_px: Tensor) -> Tensor:
    return (scores.softmax(2)[:, :, None] * votes_px).sum(3)


def _random_close_up(labels: Tensor, eye: int) -> View:
    """As when following a face, or sometimes as a detector's rough guess would place it."""
    dice = Dice(labels)
    rough = dice.chance(0.3)
    step = strips.APART_PX / CLOSE_UP_APART_PX * dice.normal(0.07 + 0.1 * rough).exp()
    angle, mirror = dice.normal(math.radians(4) * (1 + 2 * rough)), 1 - 2.0 * dice.chance(0.5)
    cos, sin = step * angle.cos(), step * angle.sin()
    x, y = (dice.normal(3 + 8.0 * rough) for _ in range(2))
    centre = torch.stack([x + (eye - 0.5) * strips.APART_PX, 0.8 * y], 1)
    return View(matrices(cos * mirror, -sin, sin * mirror, cos), centre)


def _points_seen(view: View, labels: Tensor, eye: int) -> Tensor:
    points_px = labels[:, strips.POINTS].view(-1, 6, 2)
    pupil, left, right = (view.point_seen(points_px[:, n]) for n in (eye, 2 * eye + 2, 2 * eye + 3))
    mirrored = view.matrix[:, :1, :1] < 0
    return torch.stack([pupil, right, left], 1).where(
        mirrored, torch.stack([pupil, left, right], 1)
    )
