"""ResNet-50 (He et al., 2016), laid out as its published ImageNet weights expect."""

from collections import OrderedDict

from torch import Tensor, nn

WEIGHTS = "timm/resnet50.a1_in1k"
FEATURES = 2048
STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))  # width, blocks, stride


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(inputs, width, 1)
        self.conv2, self.bn2 = _convolution(width, width, 3, stride)
        self.conv3, self.bn3 = _convolution(width, 4 * width, 1)
        resized = _convolution(inputs, 4 * width, 1, stride) if inputs != 4 * width else ()
        self.downsample = nn.Sequential(*resized)

    def forward(self, features: Tensor) -> Tensor:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu())).relu()
        return (self.bn3(self.conv3(inner)) + self.downsample(features)).relu()


def resnet50() -> nn.Sequential:
    """From RGB images to FEATURES values, each averaged over the image."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    layers["conv1"], layers["bn1"] = _convolution(3, inputs := 64, 7, 2)
    layers["stem"] = nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    for number, (width, blocks, stride) in enumerate(STAGES, 1):
        rest = (Bottleneck(4 * width, width, 1) for _ in range(blocks - 1))
        layers[f"layer{number}"] = nn.Sequential(Bottleneck(inputs, width, stride), *rest)
        inputs = 4 * width
    layers["pool"] = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(layers)


def scale_kernels(network: nn.Module, factor: float) -> None:
    """The normalisation after each convolution undoes it, so the features stay as they were."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data *= factor
        elif isinstance(layer, nn.BatchNorm2d):
            layer.get_buffer("running_mean").mul_(factor)
            layer.get_buffer("running_var").mul_(factor**2)
            layer.eps *= factor**2


def _convolution(
    inputs: int, outputs: int, kernel: int, stride: int = 1
) -> tuple[nn.Module, nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return conv, nn.BatchNorm2d(outputs)
