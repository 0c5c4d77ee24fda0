"""Plain convolutions with channels in eights: the shapes that ONNX Runtime runs fastest."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

OVERVIEW_PX = 96
CLOSE_UP_PX = 48


class Normalise(nn.Module):
    """The logarithm turns lighting into an offset, and keeps glints from swamping a dark eye."""

    def forward(self, pixels: Tensor) -> Tensor:
        return functional.instance_norm((pixels + 10).log(), eps=1e-4)


class Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        padding = (kernel - stride + 1) // 2
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.activation = nn.ReLU()  # a module, so that `quantizing` can give it a ceiling

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(features)))

    def fold(self) -> None:
        """Merges the batch normalisation into the convolution, as it is shipped."""
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv = nn.utils.fuse_conv_bn_eval(self.conv.eval(), self.norm.eval())
            self.norm = nn.Identity()


def folded(network: nn.Module) -> nn.Module:
    network = copy.deepcopy(network)
    for layer in list(network.modules()):
        if isinstance(layer, Layer):
            layer.fold()
    return network


class Classifier(nn.Module):
    """The logit of a closed eye, then five maps: score, offset x and y, log width and height."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            Normalise(), Layer(1, 16, 6, 4), Layer(16, 16), Layer(16, 32, stride=2), Layer(32, 32)
        )
        self.coarse = nn.Sequential(Layer(32, 48, stride=2), Layer(48, 48), Layer(48, 48))
        self.context = Layer(48, 32, 1)
        self.merge = Layer(32, 32, 1)
        self.maps = nn.Conv2d(32, 5, 1)
        self.evidence = Layer(48, 64, 1)
        self.state = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        fine = self.fine(pixels)
        coarse = self.coarse(fine)
        context = functional.interpolate(self.context(coarse), scale_factor=2.0)
        maps = self.maps(self.merge(fine + context))
        strongest = functional.max_pool2d(self.evidence(coarse), OVERVIEW_PX // 16)
        return torch.cat([self.state(strongest.flatten(1)), maps.flatten(1)], 1)


class Regressor(nn.Module):
    """Offset x and y, log size, stretch, shear, log error, and logits of absent and covered."""

    def __init__(self, finest: int = 24, fine: int = 40) -> None:
        super().__init__()
        self.features = nn.Sequential(
            Normalise(),
            Layer(1, finest, 6, 4),
            Layer(finest, finest),
            Layer(finest, fine, stride=2),
            Layer(fine, fine),
            Layer(fine, 64, stride=2),
            Layer(64, 64),
        )
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(576, 96), nn.ReLU(), nn.Linear(96, 8))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels))
