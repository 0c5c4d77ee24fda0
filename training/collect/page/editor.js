// Draws a batch's frames and labels, and turns a click or a drag on the picture into a pupil.

import { $, drawPicture, drawPupil, element, say } from "/shared/api.js";

export const STATES = ["open", "medium", "closed"];
export const SLIDERS = ["major", "minor", "angle_deg"];
const LEAST_DRAG_PX = 12; // of the screen; anything shorter is an unsteady click

export const lacksPupil = ({ x, state }) => x === null && state !== "closed";

export function draw(canvas, image, label) {
  const context = drawPicture(canvas, image, [image.width, image.height]);
  if (label.x !== null) drawPupil(context, label, getComputedStyle($(label.state ?? "open")).color);
}

export function makeThumbnails(count, choose) {
  const buttons = Array.from({ length: count }, (_, at) => {
    const button = element("button", "", element("canvas", ""));
    button.onclick = () => choose(at);
    return button;
  });
  $("frames").replaceChildren(...buttons);
  $("frames").hidden = count < 2;
}

export function show({ labels, images, index, skipped }) {
  labels.forEach((label, at) => {
    const button = $("frames").children[at];
    button.className = `${label.state} ${label.labelled_by}`;
    button.ariaLabel = `Frame ${at + 1}, ${label.state}`;
    button.ariaPressed = at === index;
    if (labels.length > 1) draw(button.firstChild, images.get(label.file), label);
  });
  const label = labels[index];
  const advice = skipped ? [`Missing or damaged images, which are skipped: ${skipped}.`] : [];
  if (label && lacksPupil(label)) {
    advice.push("This frame has no pupil yet. Click it, or press C if the lids hide it.");
  }
  say($("advice"), advice.join(" "));
  $("picture").hidden = !label;
  for (const state of STATES) {
    $(state).ariaPressed = state === label?.state;
    $(state).disabled = !label;
  }
  for (const name of SLIDERS) $(name).disabled = !label || label.x === null || label.state === "closed";
  if (!label) return;
  const image = images.get(label.file);
  $("picture").style.maxWidth = `${(75 * image.width) / image.height}vh`; // all of it stays in sight
  draw($("picture"), image, label);
  $("major").max = $("minor").max = 0.6 * Math.max(image.width, image.height);
  for (const name of SLIDERS) $(name).value = label[name] ?? 0;
}

/** `frame` gives the image and label on show, or nothing. `mark` is given them, and the change. */
export function watchPointer(frame, mark) {
  let start = null;
  const changeAt = (end) => {
    const { left, top, width } = $("picture").getBoundingClientRect();
    const { image, label, clientX, clientY } = start;
    const scale = image.width / width;
    const place = (x, y) => ({ x: (x - left) * scale - 0.5, y: (y - top) * scale - 0.5 });
    const [across, down] = [end.clientX - clientX, end.clientY - clientY];
    if (Math.hypot(across, down) < LEAST_DRAG_PX) return place(clientX, clientY);
    const major = Math.max(Math.hypot(across, down) * scale, 1);
    const roundness = label.major && label.minor ? label.minor / label.major : 1;
    return {
      ...place(clientX + across / 2, clientY + down / 2),
      major,
      minor: Math.max(major * roundness, 1),
      angle_deg: (Math.atan2(down, across) * 180) / Math.PI,
    };
  };
  $("picture").onpointerdown = ({ button, clientX, clientY, pointerId }) => {
    start = button === 0 && frame() ? { ...frame(), clientX, clientY } : null;
    if (start) $("picture").setPointerCapture(pointerId);
  };
  $("picture").onpointermove = (event) => {
    if (start) draw($("picture"), start.image, { ...start.label, ...changeAt(event) });
  };
  $("picture").onpointerup = (event) => {
    if (start) mark(start, changeAt(event));
    start = null;
  };
  $("picture").onpointercancel = () => {
    if (start) draw($("picture"), start.image, start.label);
    start = null;
  };
}
