"""The demo's live view: where the gaze is in the scene, and what the lids are doing."""

import shutil
import sys

import click

from edge.simulator.scene import SCENE_SIZE
from firmware_bridge.sample import EyeSample, EyeState, GazeSample

COLUMNS, ROWS = 48, 12
EYES = {EyeState.OPEN: "(o)", EyeState.MEDIUM: "(=)", EyeState.CLOSED: "(-)"}


class TerminalView:
    """Redraws a box on a terminal. Elsewhere it prints a line each half second and each blink."""

    def __init__(self) -> None:
        width, height = shutil.get_terminal_size()
        self._redraws = sys.stdout.isatty() and width > COLUMNS + 2 and height > ROWS + 4
        self._period_ns = 50_000_000 if self._redraws else 500_000_000
        self._shown: GazeSample | None = None

    def show(self, sample: GazeSample, true_px: tuple[float, float]) -> None:
        shown = self._shown
        due = not shown or sample.capture_ns - shown.capture_ns >= self._period_ns
        if shown and not due and sample.valid == shown.valid:
            return
        self._shown = sample
        lines = [*_box(sample, true_px), _line(sample)] if self._redraws else [_line(sample)]
        if self._redraws:
            lines = [f"{line}\x1b[K" for line in lines]
            lines[0] = (f"\x1b[{len(lines)}F" if shown else "") + lines[0]
        click.echo("\n".join(lines))


def _line(sample: GazeSample) -> str:
    eyes = f"{_eye(sample.left)} {_eye(sample.right)}"
    if sample.valid:
        return f"  {eyes}  gaze {sample.gaze_x:6.1f}, {sample.gaze_y:6.1f} px"
    return f"  {eyes}  no gaze: {sample.reason}"


def _eye(eye: EyeSample | None) -> str:
    return EYES[eye.state] if eye else "( )"


def _box(sample: GazeSample, true_px: tuple[float, float]) -> list[str]:
    cells = [[" "] * COLUMNS for _ in range(ROWS)]
    gaze = click.style("O", fg="green", bold=True)
    for x, y, mark in ((*true_px, "+"), (sample.gaze_x, sample.gaze_y, gaze)):
        if x is not None and y is not None and 0 <= x < SCENE_SIZE[0] and 0 <= y < SCENE_SIZE[1]:
            cells[int(y * ROWS / SCENE_SIZE[1])][int(x * COLUMNS / SCENE_SIZE[0])] = mark
    top = " scene: O gaze, + truth ".center(COLUMNS, "-")
    return [f"+{top}+", *(f"|{''.join(row)}|" for row in cells), f"+{'-' * COLUMNS}+"]
