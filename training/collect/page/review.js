// One sequence at a time: its frames, and the chosen frame's label to correct.

import { $, api, decode, drawPicture, drawPupil, element, say } from "/shared/api.js";

const STATES = ["open", "medium", "closed"];
const SLIDERS = ["major", "minor", "angle_deg"];

let [sequence, images, labels, index] = ["", [], [], 0];
let queue = Promise.resolve();

/** Runs the steps that talk to the server one after another, and shows any refusal. */
export function attempt(step) {
  queue = queue.then(step).then(() => "", (error) => error.message);
  queue = queue.then((refusal) => say($("refusal"), refusal));
}

/** Opens the next sequence that nobody has checked, and returns the capture's progress. */
export async function refresh() {
  const { sequences, target } = await api("overview");
  $("review").hidden = !sequences.length;
  const unchecked = sequences.filter((each) => !each.checked);
  say($("checked"), `${sequences.length - unchecked.length} of ${sequences.length} checked`);
  const title = (each) => `${each.name} (${each.subject})${each.checked ? " ✓" : ""}`;
  $("sequence").replaceChildren(...sequences.map((each) => new Option(title(each), each.name)));
  const next = unchecked.find((each) => each.name > sequence) ?? unchecked[0] ?? sequences.at(-1);
  if (next) await load(next.name);
  return target;
}

async function load(name) {
  const answer = await api(`pictures/${encodeURIComponent(name)}`);
  images = await Promise.all(answer.pngs.map((png) => decode("png", png)));
  [sequence, labels, index] = [name, answer.labels, 0];
  $("sequence").value = name;
  $("frames").replaceChildren(...images.map(() => element("button", "", element("canvas", ""))));
  [...$("frames").children].forEach((button, at) => (button.onclick = () => choose(() => at)));
  show();
}

function choose(which) {
  attempt(() => {
    index = Math.min(Math.max(which(), 0), labels.length - 1);
    show();
  });
}

function draw(canvas, image, label) {
  const context = drawPicture(canvas, image, [image.width, image.height]);
  if (label.x !== null) drawPupil(context, label, getComputedStyle($(label.state ?? "open")).color);
}

function show() {
  [...$("frames").children].forEach((button, at) => {
    button.className = `${labels[at].state} ${labels[at].labelled_by}`;
    button.ariaLabel = `Frame ${at + 1}, ${labels[at].state}`;
    button.ariaPressed = at === index;
    draw(button.firstChild, images[at], labels[at]);
  });
  const [image, label] = [images[index], labels[index]];
  draw($("picture"), image, label);
  for (const state of STATES) $(state).ariaPressed = state === label.state;
  $("major").max = $("minor").max = 0.6 * Math.max(image.width, image.height);
  for (const name of SLIDERS) {
    $(name).value = label[name] ?? 0;
    $(name).disabled = label.x === null || label.state === "closed";
  }
}

function correct(changes) {
  attempt(async () => {
    const { state, x, y, major, minor, angle_deg } = { ...labels[index], ...changes() };
    const correction = { sequence, index, state, x, y, major, minor, angle_deg };
    labels = (await api("correct", correction)).labels;
    show();
  });
}

const sliders = () => Object.fromEntries(SLIDERS.map((name) => [name, Number($(name).value)]));

$("picture").onclick = ({ clientX, clientY }) => {
  const { left, top, width, height } = $("picture").getBoundingClientRect();
  correct(() => ({
    x: ((clientX - left) / width) * images[index].width - 0.5,
    y: ((clientY - top) / height) * images[index].height - 0.5,
    // Whoever marks a pupil can see some of it.
    state: labels[index].state === "open" ? "open" : "medium",
  }));
};
for (const state of STATES) $(state).onclick = () => correct(() => ({ state }));
for (const name of SLIDERS) {
  $(name).oninput = () => draw($("picture"), images[index], { ...labels[index], ...sliders() });
  $(name).onchange = () => {
    const outline = sliders();
    correct(() => outline);
  };
}
$("sequence").onchange = ({ target: { value } }) => {
  $("sequence").blur(); // the arrow keys go back to choosing frames
  attempt(() => load(value));
};
$("confirm").onclick = () => attempt(() => api("confirm", { sequence }).then(refresh));
$("discard").onclick = () => {
  if (confirm(`Delete the ${labels.length} images of ${sequence}?`)) {
    attempt(() => api("discard", { sequence }).then(refresh));
  }
};

addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
  const reviewing = $("screen").hidden && !$("review").hidden;
  if (!reviewing || ctrlKey || metaKey || altKey || target.matches("input, select")) return;
  if (key === "ArrowLeft") choose(() => index - 1);
  if (key === "ArrowRight") choose(() => index + 1);
  const state = STATES.find((name) => name[0] === key.toLowerCase());
  if (state) correct(() => ({ state }));
});
