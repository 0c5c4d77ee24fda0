// Guides a calibration, a validation or a recentring.

import { $, api, say, sentence, sleep } from "/shared/api.js";
import { showWearer, typedWearer } from "./wearer.js";
import { command } from "./widgets.js";

const COUNTDOWN_S = 3;
const MIDDLE = [0.5, 0.5];

// The run that this tab began, also before a reload. Other tabs only watch it.
// It is {onScreen, countdown, statusesLeft, cancelled}.
let mine = sessionStorage.getItem("showsMarker") ? { onScreen: true, statusesLeft: 0 } : null;
let status = null;
let answering = false;

async function begin(procedure) {
  const [wearer, points] = [typedWearer(), Number($("target").value)];
  say($("refusal"), wearer ? "" : "Type the wearer's name first.");
  if (!wearer) return $("wearer").focus();
  const run = (mine = { onScreen: points > 0, countdown: COUNTDOWN_S, statusesLeft: Infinity });
  if (run.onScreen) $("screen").requestFullscreen?.().catch(() => {});
  // Time to look away from the button and find the marker.
  for (; run.countdown > 0; run.countdown--) {
    showProgress();
    await sleep(1000);
    if (mine !== run) return;
  }
  // The status that is on its way as the run begins may not know of it yet.
  run.statusesLeft = (await command("start", { procedure, wearer, points })) ? 1 : 0;
}

/** A page that has lost the daemon must not stay behind the marker, which returns with it. */
export function showNoAnswer() {
  answering = false;
  showProgress();
}

/** The request is made again with each status, until the daemon has heard it. */
function cancel() {
  if (mine?.countdown) mine = null;
  else if (mine) mine.cancelled = true;
  else if (status?.calibration.procedure) command("cancel");
  showProgress();
}

export function showCalibration(newest) {
  const { procedure, result } = newest.calibration;
  const restarted = status && newest.side_pid !== status.side_pid;
  if (restarted && status.calibration.procedure && !result) {
    say($("refusal"), "Interrupted: gazed restarted meanwhile. Try again.");
  }
  if (mine && mine.statusesLeft-- <= 0 && !procedure) mine = null;
  if (mine?.cancelled && procedure) api("cancel", {}).catch(() => {});
  [status, answering] = [newest, true];
  showWearer(status.calibration, showProgress(), "scene" in status.cameras);
}

function showProgress() {
  const running = status?.calibration.procedure;
  const busy = Boolean(running || mine);
  $("choices").hidden = busy;
  $("running").hidden = !busy;
  $("finish").disabled = !running || running.fitting;
  $("progress").value = running?.progress ?? 0;
  const where = status?.cameras.scene ? "at the marker's dot" : "straight ahead";
  const waiting = mine?.countdown ? `Look ${where}: ${mine.countdown}` : "Starting";
  say($("guidance"), running ? sentence(running.advice) : waiting);

  const showsMarker = Boolean(mine?.onScreen && !mine.cancelled);
  sessionStorage.setItem("showsMarker", showsMarker ? "yes" : "");
  $("screen").hidden = !showsMarker || !answering;
  if ($("screen").hidden && document.fullscreenElement === $("screen")) document.exitFullscreen();
  // Words on the screen would draw the eyes from the marker.
  say($("screen-guidance"), running?.marker_seen ? "" : $("guidance").textContent);
  const [x, y] = running?.target ?? MIDDLE;
  $("marker").style.setProperty("--x", x);
  $("marker").style.setProperty("--y", y);
  return busy;
}

for (const procedure of ["calibrate", "validate", "recentre"]) {
  $(procedure).onclick = () => begin(procedure);
}
$("finish").onclick = () => command("finish");
$("cancel").onclick = $("leave").onclick = cancel;
addEventListener("keydown", (event) => event.key === "Escape" && cancel());
// In full screen the browser keeps Escape to itself, and only leaves full screen.
document.onfullscreenchange = () => {
  if (!document.fullscreenElement && !$("screen").hidden) cancel();
};
$("target").onchange = () => {
  $("how-screen").hidden = $("target").value === "0";
  $("how-printed").hidden = !$("how-screen").hidden;
};
