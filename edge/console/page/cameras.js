// The three pictures, with the pupils, the gaze and the advice.

import { $, decode, drawPicture, drawPupil, element, say, sentence } from "/shared/api.js";
import { showPill } from "./widgets.js";

const NO_GAZE = {
  closed: "eyes closed",
  no_pupil: "no pupil",
  uncalibrated: "not calibrated",
  camera_lost: "camera lost",
  unchecked: "checking the fit",
  misfit: "calibration does not fit",
};
const CAMERAS = ["scene", "right", "left"];

let webcam = false;

export function showCameras(status) {
  webcam = status.face;
  if (webcam) say($("right").querySelector("h2"), "Webcam");
  for (const name of CAMERAS) {
    const camera = status.cameras[name];
    $(name).hidden = !camera;
    say($(name).querySelector(".alert"), camera?.lost && sentence(camera.error || "no frames"));
  }
}

export async function showLive({ cameras, gaze }) {
  await Promise.all(CAMERAS.map((name) => showCamera($(name), cameras[name], gaze)));
}

async function showCamera(card, camera, gaze) {
  const [canvas, pill] = [card.querySelector("canvas"), card.querySelector(".pill")];
  if (!camera) {
    canvas.width += 0; // clears it
    card.querySelector(".advice")?.replaceChildren();
    return showPill(pill, "no picture", "muted");
  }
  const context = drawPicture(canvas, await decode("jpeg", camera.jpeg), camera.size);
  if (camera.eye) {
    const { state, openness } = camera.eye;
    showPill(pill, openness === null ? state : `${state}, lids ${Math.round(100 * openness)}%`, state);
    // A webcam's features are not pixels.
    if (webcam) return;
    if (camera.eye.x !== null) drawPupil(context, camera.eye, getComputedStyle(pill).color);
    card.querySelector(".advice").replaceChildren(...camera.advice.map(adviceItem));
  } else if (gaze?.x == null) {
    showPill(pill, NO_GAZE[gaze?.reason] ?? "no gaze", "warn");
  } else {
    showPill(pill, `gaze ${gaze.x.toFixed(0)}, ${gaze.y.toFixed(0)}`, "good");
    drawGaze(context, gaze);
  }
}

function adviceItem({ topic, good, text }) {
  const [sign, tone] = good === null ? ["–", "muted"] : good ? ["✓", "good"] : ["!", "warn"];
  return element("li", tone, element("b", "", `${sign} ${topic}`), element("span", "muted", text));
}

function drawGaze(context, { x, y }) {
  const pixel = context.lineWidth;
  context.beginPath();
  context.arc(x, y, 18 * pixel, 0, 2 * Math.PI);
  for (const [colour, width] of [["#fff", 7], ["#f0352f", 4]]) {
    context.strokeStyle = colour;
    context.lineWidth = width * pixel;
    context.stroke();
  }
}
