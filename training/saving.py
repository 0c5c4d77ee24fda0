"""Trained networks as a folder of models."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from edge.files.atomic import replacing
from edge.models.manifest import network_path, write_manifest
from training.method import Method

OPSET = 17  # the newest that every supported TensorRT reads


class _FromBytes(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixels.float())


def save_models(method: Method, out: Path, provenance: dict[str, Any]) -> None:
    networks = method.cpu().eval().networks()
    for role, (module, input_shape) in networks.items():
        with replacing(network_path(out, role)) as scratch, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the newer exporter cannot write this opset
            torch.onnx.export(
                _FromBytes(module).eval(),
                (torch.zeros(1, *input_shape, dtype=torch.uint8),),
                str(scratch),
                input_names=["pixels"],
                output_names=["values"],
                dynamic_axes={"pixels": {0: "count"}, "values": {0: "count"}},
                opset_version=OPSET,
                dynamo=False,
            )
    write_manifest(out, method.name, list(networks), "fp32", provenance)
