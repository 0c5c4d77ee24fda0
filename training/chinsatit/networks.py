"""AlexNet, and the paper's regressor. Both have five convolutions and three dense layers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEIGHT = 128, 96
CHANNELS = (64, 192, 384, 256, 256)  # AlexNet's, as its published ImageNet weights have them
LAST_CELLS = 3 * 2
CLASSIFIER_UNITS, REGRESSOR_UNITS = 4096, 1024


class Standardise(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return functional.instance_norm(pixels / 255, eps=1e-4)


class ResponseNorm(nn.Module):
    """AlexNet's local response normalisation, as a convolution, which every back end can run."""

    window: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        neighbours = (torch.arange(channels) - torch.arange(channels)[:, None]).abs() <= 2
        self.register_buffer("window", 1e-4 * neighbours[..., None, None], persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return features * (2 + functional.conv2d(features * features, self.window)) ** -0.75


class L2Norm(nn.Module):
    """Scales to a length of the root of the count, where half precision is safe."""

    def forward(self, values: Tensor) -> Tensor:
        return values / ((values * values).mean(1, keepdim=True) + 1e-4).sqrt()


class Convolutions(nn.Sequential):
    def __init__(self, narrowing: int, normalised: int) -> None:
        """The first `normalised` layers are followed by local response normalisation."""
        widths = [1, *(channels // narrowing for channels in CHANNELS)]
        layers: list[nn.Module] = [Standardise()]
        for n, shape in enumerate([(11, 4, 2), (5, 1, 2), (3, 1, 1), (3, 1, 1), (3, 1, 1)]):
            conv = nn.Conv2d(widths[n], widths[n + 1], shape[0], shape[1], shape[2])
            nn.init.kaiming_normal_(conv.weight)
            layers += [conv, nn.ReLU()]
            layers += [nn.MaxPool2d(3, 2)] if n in (0, 1, 4) else []
            layers += [ResponseNorm(widths[n + 1])] if n < normalised else []
        super().__init__(*layers, nn.Flatten())
        self.outputs = widths[-1] * LAST_CELLS


class Classifier(nn.Sequential):
    """Gives the chance of each class."""

    def __init__(self, classes: int, narrowing: int) -> None:
        features, units = Convolutions(narrowing, normalised=2), CLASSIFIER_UNITS // narrowing
        dropout = 0.5 / narrowing  # a narrow layer has little to spare
        super().__init__(
            features,
            *(nn.Linear(features.outputs, units), nn.ReLU(), nn.Dropout(dropout)),
            *(nn.Linear(units, units), nn.ReLU(), nn.Dropout(dropout)),
            nn.Linear(units, classes),
            nn.Softmax(1),
        )


class Regressor(nn.Sequential):
    """Gives the pupil's centre in pixels from the image's middle."""

    def __init__(self, narrowing: int) -> None:
        features, units = Convolutions(narrowing, normalised=1), REGRESSOR_UNITS // narrowing
        dropout = 0.1 / narrowing
        super().__init__(
            features,
            *(nn.Linear(features.outputs, units), nn.ReLU(), L2Norm(), nn.Dropout(dropout)),
            *(nn.Linear(units, units), nn.ReLU(), L2Norm(), nn.Dropout(dropout)),
            nn.Linear(units, 2),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        return super().forward(pixels) * (WIDTH / 8)
