"""The chart of `gazed bench`."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from edge.files.atomic import replacing

MARKERS = {"p50": "o", "p99": "D", "max": "|"}


def save_latencies(path: Path, results: dict[str, Any]) -> None:
    rate_hz = results["frames"]["rate_hz"]
    panels = {
        f"{name} at {rate_hz:g} Hz": runs["paced"]["stages"]
        for name, runs in results["backends"].items()
    }
    if "detection" in results:
        panels["Detection alone, one eye"] = results["detection"]
    heights = [len(rows) + 1 for rows in panels.values()]
    figure = Figure(figsize=(7, 0.8 + 0.28 * sum(heights)), layout="constrained")
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
    for axes, (title, rows) in zip(grid.flat, panels.items(), strict=True):
        for name, marker in MARKERS.items():
            axes.plot([row[f"{name}_ms"] for row in rows.values()], list(rows), marker, label=name)
        axes.set(title=title, xscale="log", ylim=(len(rows) - 0.5, -0.5))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    grid[-1, 0].set_xlabel("Milliseconds")
    figure.legend(handles=list(grid[0, 0].lines), loc="outside upper right", ncols=len(MARKERS))
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)
