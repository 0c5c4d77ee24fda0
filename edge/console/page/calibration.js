// Guides a calibration, a validation or a recentring, and shows how it went.

import { $, element, say, sentence, sleep } from "/shared/api.js";
import { command, fixed, showFigures, showPill } from "./widgets.js";

const COUNTDOWN_S = 3;
const MIDDLE = [0.5, 0.5];

// The run that this page began: {onScreen, countdown, startedAfter}. Other pages only watch it.
let mine = null;
let status = null;
let drawn = "";

async function begin(procedure) {
  const points = Number($("target").value);
  const run = (mine = { onScreen: points > 0, countdown: COUNTDOWN_S, startedAfter: null });
  if (run.onScreen) $("screen").requestFullscreen?.().catch(() => {});
  // Time to look away from the button and find the marker.
  for (; run.countdown > 0; run.countdown--) {
    showProgress();
    await sleep(1000);
    if (mine !== run) return;
  }
  const wearer = $("wearer").value.trim() || null;
  if (await command("start", { procedure, wearer, points })) run.startedAfter = status;
  else mine = null;
}

/** A page that has lost the daemon must not stay behind the full-screen marker. */
export function abandonCalibration() {
  mine = null;
  showProgress();
}

function cancel() {
  if (!mine?.countdown) command("cancel");
  mine = null;
}

export function showCalibration(newest) {
  // The status that was on its way while the run began may not know of it yet.
  const known = mine?.startedAfter && mine.startedAfter !== status;
  if (known && !newest.calibration.procedure) mine = null;
  if (newest.calibration.wearer !== status?.calibration.wearer) {
    $("wearer").value = newest.calibration.wearer;
  }
  status = newest;
  const { calibrated, wearers, quality, problem, result, slippage } = status.calibration;
  const slipped = slippage.state === "lost";
  if (!calibrated) showPill($("calibrated"), "none yet", "warn");
  else showPill($("calibrated"), slipped ? "slipped" : "in force", slipped ? "warn" : "good");
  $("validate").disabled = $("recentre").disabled = !calibrated;

  const busy = showProgress();
  say($("result"), !busy && result && sentence(result.message));
  $("result").className = result?.ok ? "good" : "alert";
  say($("problem"), sentence(problem || (slipped ? slippage.message : "")));

  const shown = (result?.procedure === "validate" && result.quality) || quality;
  $("quality").hidden = busy || !shown;
  const key = JSON.stringify([wearers, shown, busy, innerWidth]);
  if (key === drawn) return;
  drawn = key;
  $("wearers").replaceChildren(...wearers.map((name) => element("option", "", name)));
  if (shown && !busy) showQuality(shown);
}

function showProgress() {
  const running = status?.calibration.procedure;
  const busy = Boolean(running || mine);
  $("choices").hidden = busy;
  $("running").hidden = !busy;
  $("finish").disabled = !running || running.fitting;
  $("progress").value = running?.progress ?? 0;
  const waiting = mine?.countdown ? `Look at the marker's dot: ${mine.countdown}` : "Starting";
  say($("guidance"), running ? sentence(running.advice) : waiting);

  $("screen").hidden = !mine?.onScreen;
  if ($("screen").hidden && document.fullscreenElement) document.exitFullscreen();
  // Words on the screen would draw the eyes from the marker.
  say($("screen-guidance"), running?.marker_seen ? "" : $("guidance").textContent);
  const [x, y] = running?.target ?? MIDDLE;
  $("marker").style.setProperty("--x", x);
  $("marker").style.setProperty("--y", y);
  return busy;
}

function showQuality(quality) {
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

  const points = targets.flatMap((target) => [target.target_px, target.gaze_px]);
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
    const [from, to] = [place(target.target_px), place(target.gaze_px)];
    const tone = target.error_deg > 2 ? "--bad" : target.error_deg > 1 ? "--warn" : "--good";
    context.strokeStyle = context.fillStyle = colour("--muted");
    context.beginPath();
    context.arc(...from, 6, 0, 2 * Math.PI);
    context.stroke();
    context.fillText(label(target), from[0], from[1] - 10);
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

for (const procedure of ["calibrate", "validate", "recentre"]) {
  $(procedure).onclick = () => begin(procedure);
}
$("finish").onclick = () => command("finish");
$("cancel").onclick = $("leave").onclick = cancel;
$("wearer").onchange = () => command("select_wearer", { wearer: $("wearer").value.trim() });
$("target").onchange = () => {
  $("how-screen").hidden = $("target").value === "0";
  $("how-printed").hidden = !$("how-screen").hidden;
};
