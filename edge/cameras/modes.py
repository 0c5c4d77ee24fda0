"""The sizes and rates that a camera offers."""

from collections.abc import Iterable
from dataclasses import dataclass

from edge.cameras.settings import CameraSettings

RATE_TOLERANCE = 0.05


@dataclass(frozen=True)
class Mode:
    format: str
    width: int
    height: int
    rates: tuple[float, ...]  # fastest first; empty if the driver does not say

    def __str__(self) -> str:
        rates = f" at {', '.join(f'{rate:.4g}' for rate in self.rates)} Hz" if self.rates else ""
        return f"{self.format} {self.width}×{self.height}{rates}"


def no_such_mode(camera: str, settings: CameraSettings, modes: Iterable[Mode]) -> ValueError:
    wanted = settings.model_dump(include={"format", "width", "height", "fps"}, exclude_none=True)
    return ValueError(
        f"{camera} has no mode with {', '.join(f'{k} = {v}' for k, v in wanted.items())}. "
        f"It offers: {'; '.join(map(str, modes))}"
    )
