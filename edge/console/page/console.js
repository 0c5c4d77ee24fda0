// Polls the daemon, and keeps the header and the stream's figures up to date.

import { $, api, element, say, sleep } from "/shared/api.js";
import { showCalibration, showNoAnswer } from "./calibration.js";
import { showCameras, showLive } from "./cameras.js";
import { showRecorder } from "./recorder.js";
import { showSurfaces, showSurfacesLive } from "./surfaces.js";
import { fixed, showFigures, showPill } from "./widgets.js";

const PATIENCE_MS = 3000; // a daemon that has frozen must not seem to be streaming

let answeredBy = null; // the daemon's side process, or null while there is no answer

/** The next request waits for this one's answer, so a slow link lowers the rate and never lags. */
async function poll(name, periodMs, show, onError) {
  for (;;) {
    const pause = sleep(periodMs);
    if (!document.hidden) {
      const failed = (error) => {
        onError?.(error);
        return sleep(1000);
      };
      const late = setTimeout(failed, PATIENCE_MS, new Error("No answer from gazed yet."));
      const answer = api(name).finally(() => clearTimeout(late));
      await answer.then(show, failed).catch(reportError);
    }
    await pause;
  }
}

function showHealth(text, tone, offline) {
  showPill($("health"), text, tone);
  say($("offline"), offline);
  document.querySelector("main").classList.toggle("offline", Boolean(offline));
  $("record").disabled = $("record-named").disabled = Boolean(offline);
}

function showStream(status) {
  const dropped = Object.values(status.dropped).reduce((sum, count) => sum + count, 0);
  say($("backend"), status.backend);
  showFigures($("figures"), {
    Rate: fixed(status.rate_hz, 0, " Hz"),
    Latency: fixed(status.latency_ms?.p50, 1, " ms"),
    p99: fixed(status.latency_ms?.p99, 1, " ms"),
    Dropped: String(dropped),
  });
  const rows = Object.entries(status.cameras).map(([name, camera]) => {
    const size = camera.size?.join(" × ") ?? "–";
    const cells = [name, size, fixed(camera.rate_hz, 0, " Hz"), camera.dropped + camera.corrupt];
    return element("tr", camera.lost ? "bad" : "", ...cells.map((cell) => element("td", "", cell)));
  });
  $("cameras").replaceChildren(...rows);
}

function showStatus(status) {
  if (status.side_pid !== answeredBy) say($("refusal"), "");
  answeredBy = status.side_pid;
  const lost = Object.values(status.cameras).some((camera) => camera.lost);
  if (lost) showHealth("camera lost", "bad");
  else showHealth(status.healthy ? "streaming" : "no frames", status.healthy ? "good" : "warn");
  showStream(status);
  showRecorder(status.recording);
  showCameras(status);
  showSurfaces(status);
  showCalibration(status);
}

function showOffline(error) {
  answeredBy = null;
  showHealth("offline", "bad", error.message);
  showNoAnswer();
}

poll("status", 200, showStatus, showOffline);
poll("live", 66, (live) => showLive(live).then(() => showSurfacesLive(live)));
