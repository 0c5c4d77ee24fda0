"""The report's pictures, as HTML that needs no other file. Their size is bounded."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

MAX_BINS = 10_000
_WIDTH, _HEIGHT = 100_000, 1000  # SVG units; the page stretches them
_HEAT_WIDTH_PX = 640

Axis = tuple[float, float]  # the times at the left and right edges


def trace(
    title: str,
    times_s: np.ndarray | Mapping[Any, np.ndarray],
    axis_s: Axis,
    lines: dict[str, np.ndarray],
    unit: str = "px",
    downwards: bool = False,
) -> str:
    """Each bin of time shows its extremes, so that no spike is lost in a long recording.

    A vertical position grows `downwards`, as it does in the images and the heat map.
    """
    lines = {name: values for name, values in lines.items() if np.isfinite(values).any()}
    if not lines:
        return ""
    ranges = [np.nanquantile(values, [0.002, 0.998]) for values in lines.values()]
    margin = 1 if unit == "px" else 0
    low, high = np.floor(np.min(ranges) - margin), np.floor(np.max(ranges) + margin) + 1
    top, bottom = (low, high) if downwards else (high, low)
    each_s = times_s if isinstance(times_s, Mapping) else dict.fromkeys(lines, times_s)
    paths = [
        _path(np.interp(each_s[name], axis_s, (0, 1)), (values - top) / (bottom - top))
        for name, values in lines.items()
    ]
    legend = "".join(f'<i class="line{n}">{name}</i>' for n, name in enumerate(lines))
    shapes = "".join(
        f'<path class="line{n}" data-name="{name}" d="{path}"/>'
        for n, (name, path) in enumerate(zip(lines, paths, strict=True))
    )
    unit = unit if unit[0] == "°" else f" {unit}"
    scale = "".join(f"<span>{value:g}{unit}</span>" for value in (top, (top + bottom) / 2, bottom))
    return _lane(
        f"{title}{', downwards' if downwards else ''} {legend}<output></output>",
        f'<div class="scale">{scale}</div>'
        + _svg("trace", shapes, f'data-top="{top}" data-bottom="{bottom}" data-unit="{unit}"'),
    )


def spans(title: str, kind: str, spans_s: list[tuple[float, float]], axis_s: Axis) -> str:
    edges = np.rint(np.interp(np.reshape(spans_s, (-1, 2)), axis_s, (0, _WIDTH))).astype(int)
    path = "".join(f"M{left} 0H{right}V{_HEIGHT}H{left}z" for left, right in edges)
    return _lane(title, _svg(f"spans {kind}", f'<path d="{path}"/>')) if path else ""


def marks(title: str, labels: list[tuple[float, str]], axis_s: Axis) -> str:
    """Each label has the room up to the next, and shows whole under the pointer."""
    labels = sorted(labels)[:MAX_BINS]
    shares = [*np.interp([time_s for time_s, _ in labels], axis_s, (0, 0.999)), 1]
    body = "".join(
        f'<span style="left:{left:.3%};width:{right - left:.3%}" '
        f'title="{time_s:.3f} s: {escape(label)}">{escape(label)}</span>'
        for (time_s, label), (left, right) in zip(labels, pairwise(shares), strict=True)
    )
    return _lane(title, f'<div class="marks">{body}</div>') if body else ""


def _lane(caption: str, body: str) -> str:
    return f'<div class="lane"><p><span>{caption}</span></p>{body}</div>'


def _svg(kind: str, shapes: str, attributes: str = "") -> str:
    return (
        f'<svg class="{kind}" viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" '
        f"{attributes}>{shapes}</svg>"
    )


def _path(across: np.ndarray, down: np.ndarray) -> str:
    bins = (across * MAX_BINS).astype(int)
    starts = np.flatnonzero(np.diff(bins, prepend=bins[0] - 1))
    down = down.clip(0, 1) * _HEIGHT
    tops, bottoms = np.fmin.reduceat(down, starts), np.fmax.reduceat(down, starts)
    xs = across[starts] * _WIDTH
    longest_step = 5 * np.median(np.diff(xs)) if len(xs) > 1 else 0
    commands, last_x = [], -np.inf
    for x, top, bottom in zip(xs.tolist(), tops.tolist(), bottoms.tolist(), strict=True):
        if np.isnan(top):
            last_x = -np.inf
            continue
        commands.append(
            f"{'L' if x - last_x <= longest_step else 'M'}{x:.0f} {top:.0f}V{bottom:.0f}"
        )
        last_x = x
    return "".join(commands)


def heat_map(gaze_px: np.ndarray, scene_size: tuple[int, int] | None) -> str:
    gaze_px = gaze_px[np.isfinite(gaze_px).all(axis=1)]
    if not len(gaze_px) or not scene_size:
        return "<p>There is no gaze to map.</p>"
    width, height = scene_size
    inside = ((gaze_px >= -0.5) & (gaze_px <= (width - 0.5, height - 0.5))).all(axis=1)
    return (
        f"{heat_image(gaze_px + 0.5, scene_size)}"
        f"<p>The {width}×{height} scene image, which moves with the head; y grows downwards. "
        "Brighter is longer. "
        f"{1 - inside.mean():.1%} of gaze lies outside it.</p>"
    )


def heat_image(
    points: np.ndarray, size: tuple[float, float], outlines: Sequence[np.ndarray] = ()
) -> str:
    """Of points from 0 to `size`, with any outlines drawn over it."""
    (width, height), scale = size, _HEAT_WIDTH_PX / max(size)
    shape = np.ceil(np.array([height, width]) * scale).astype(int)
    edges = (0, height), (0, width)
    counts, *_ = np.histogram2d(points[:, 1], points[:, 0], shape.tolist(), edges)
    density = cv2.GaussianBlur(counts, (0, 0), _HEAT_WIDTH_PX / 70)
    levels = np.rint(255 * np.sqrt(density / (density.max() or 1))).astype(np.uint8)
    image = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)
    drawn = [(outline * scale).clip(-1e6, 1e6).astype(np.int32) for outline in outlines]
    cv2.polylines(image, drawn, True, (255, 255, 255), 1, cv2.LINE_AA)
    png = base64.b64encode(cv2.imencode(".png", image)[1].tobytes()).decode()
    return f'<img alt="Heat map of gaze" src="data:image/png;base64,{png}">'


def histogram(title: str, durations_ms: list[float], step_ms: int) -> str:
    if not durations_ms:
        return ""
    counts = np.bincount(
        np.minimum(np.array(durations_ms) // step_ms, 19).astype(int), minlength=20
    )
    bars = "".join(
        f'<b style="height:{count / counts.max():.0%}" title="from {n * step_ms} ms: {count}"></b>'
        for n, count in enumerate(counts)
    )
    return (
        f"<h3>{title} <small>(tallest bar: {counts.max():,})</small></h3>"
        f'<div class="bars">{bars}</div><p class="ends"><span>0 ms</span>'
        f"<span>{10 * step_ms} ms</span><span>{19 * step_ms}+ ms</span></p>"
    )


def table(rows: Sequence[tuple[str, ...]], header: tuple[str, ...] = ()) -> str:
    def row(cells: tuple[str, ...], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    head = row(header, "th") if header else ""
    return f"<table>{head}{''.join(row(cells, 'td') for cells in rows)}</table>"
