// The figures of a calibration or a validation, and the error at each target.

import { $ } from "/shared/api.js";
import { fixed, showFigures } from "./widgets.js";

export function showQuality(quality) {
  const inDegrees = quality.accuracy_deg !== null;
  const [suffix, unit] = inDegrees ? ["deg", "°"] : ["px", " px"];
  const coverage = quality[`coverage_${suffix}`].map((extent) => extent.toFixed(0));
  showFigures($("scores"), {
    Accuracy: fixed(quality[`accuracy_${suffix}`], 2, unit),
    Precision: fixed(quality[`precision_${suffix}`], 2, unit),
    "Data loss": fixed(100 * quality.data_loss, 0, "%"),
    Coverage: coverage.join("×") + unit,
  });
  drawErrors(quality.targets, (target) => fixed(target[`error_${suffix}`], 1, unit));
}

/** Targets and gaze to one scale, zoomed to fill the canvas. */
function drawErrors(targets, label) {
  const canvas = $("errors");
  const [width, height, margin] = [canvas.clientWidth, canvas.clientWidth * 0.66, 28];
  [canvas.width, canvas.height] = [2 * width, 2 * height];
  const context = canvas.getContext("2d");
  context.scale(2, 2);

  const points = targets.flatMap((target) => [target.target_px, target.gaze_px ?? target.target_px]);
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const extent = (values) => Math.max(...values) - Math.min(...values) || 1;
  const middle = (values) => (Math.max(...values) + Math.min(...values)) / 2;
  const zoom = Math.min((width - 2 * margin) / extent(xs), (height - 2 * margin) / extent(ys), 3);
  const [left, top] = [width / 2 - middle(xs) * zoom, height / 2 - middle(ys) * zoom];
  const place = ([x, y]) => [left + x * zoom, top + y * zoom];

  const colour = (name) => getComputedStyle(canvas).getPropertyValue(name);
  context.font = "11px system-ui, sans-serif";
  context.textAlign = "center";
  for (const target of targets) {
    const from = place(target.target_px);
    const tone = target.error_deg > 2 ? "--bad" : target.error_deg > 1 ? "--warn" : "--good";
    context.strokeStyle = context.fillStyle = colour("--muted");
    context.beginPath();
    context.arc(...from, 6, 0, 2 * Math.PI);
    context.stroke();
    context.fillText(target.gaze_px ? label(target) : "no gaze", from[0], from[1] - 10);
    if (!target.gaze_px) continue;
    const to = place(target.gaze_px);
    context.strokeStyle = context.fillStyle = colour(target.error_deg === null ? "--accent" : tone);
    context.beginPath();
    context.moveTo(...from);
    context.lineTo(...to);
    context.stroke();
    context.beginPath();
    context.arc(...to, 3, 0, 2 * Math.PI);
    context.fill();
  }
}
