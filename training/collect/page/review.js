// One batch at a time: a captured sequence, or a frame from footage. Whatever a person does is
// bound to the batch that was on show at that moment, however late the server gets to it.

import { $, api, decode, say } from "/shared/api.js";
import { SLIDERS, STATES, draw, lacksPupil, makeThumbnails, show, watchPointer } from "./editor.js";

const LOOK_MS = 500; // sooner than this, accepting a new batch is the rest of a double click

let shown = null; // { name, version, labels, images, index, skipped }
let names = [];
let leaving = 0; // steps under way that will show another batch
let queue = Promise.resolve();
// Each tab undoes only its own changes, also after a reload.
const changes = JSON.parse(sessionStorage.getItem("changes") ?? "[]");

/** Runs the steps that talk to the server one after another, and shows any refusal. */
export function attempt(step) {
  queue = queue.then(step).then(() => "", (error) => error.message);
  queue = queue.then((refusal) => say($("refusal"), refusal));
}

export const idle = () => queue;

/** Opens that batch, or else the next that waits. Returns the capture's progress. */
export async function refresh(wanted) {
  const { batches, target } = await list();
  const earlier = new Set(names.slice(0, names.indexOf(shown?.name) + 1));
  const waiting = batches.filter((each) => !each.checked);
  names = batches.map((each) => each.name);
  const named = (name) => batches.find((each) => each.name === name);
  const next = named(wanted) ?? waiting.find((each) => !earlier.has(each.name)) ?? waiting[0];
  if (batches.length) await load((next ?? named(shown?.name) ?? batches.at(-1)).name);
  else shown = null;
  return target;
}

function title({ name, subject, checked }, at) {
  const plain = name.replace(/^from-(.*)-\w{8}\/0*(\d+)-\w{8}\.png$/, "$1, frame $2");
  return `${at + 1}. ${plain} (${subject})${checked ? " ✓" : ""}`;
}

async function list() {
  const { batches, target } = await api("overview");
  const checked = batches.filter((each) => each.checked).length;
  $("review").hidden = !batches.length;
  $("empty").hidden = Boolean(batches.length || (target && !changes.length));
  say($("checked"), `${checked} of ${batches.length} checked`);
  const finished = checked && checked === batches.length && !target?.place;
  say($("finished"), finished && "Everything is checked. Press Ctrl-C in the terminal, which shows how to train.");
  $("batch").replaceChildren(...batches.map((each, at) => new Option(title(each, at), each.name)));
  $("batch").value = shown?.name;
  $("undo").disabled = $("restore").disabled = !changes.length;
  return { batches, target };
}

async function load(name) {
  const answer = await api("pictures", { batch: name });
  const decoded = Object.entries(answer.pngs).map(async ([file, png]) => [file, await decode("png", png)]);
  const images = new Map(await Promise.all(decoded));
  const batch = (shown = { name, images, index: shown?.name === name ? shown.index : 0 });
  const many = answer.labels.length > 1;
  $("batch").value = name;
  say($("discard"), many ? "Delete sequence" : "Delete");
  say($("confirm"), many ? "All correct, next" : "Looks right, next");
  $("confirm").disabled = true;
  setTimeout(() => shown === batch && ($("confirm").disabled = false), LOOK_MS);
  update(batch, answer);
}

function update(batch, { labels, version }) {
  const present = labels.filter((label) => batch.images.has(label.file));
  if (present.length !== batch.labels?.length) makeThumbnails(present.length, choose);
  Object.assign(batch, { labels: present, version, skipped: labels.length - present.length });
  batch.index = Math.max(Math.min(batch.index, present.length - 1), 0);
  show(batch);
}

function choose(index) {
  shown.index = Math.min(Math.max(index, 0), Math.max(shown.labels.length - 1, 0));
  show(shown);
}

/** A step after which another batch is on show. Until then, the person's input is ignored. */
function leave(step) {
  leaving += 1;
  attempt(() => step().finally(() => (leaving -= 1)));
}

/** After a refusal, the page shows what the disk holds now. */
async function change(command, batch, body) {
  const answer = await api(command, { batch: batch.name, ...body }).catch(async (error) => {
    await refresh(batch.name);
    throw error;
  });
  changes.push(answer.change);
  sessionStorage.setItem("changes", JSON.stringify(changes));
  return answer;
}

function frame() {
  const label = !leaving && shown?.labels[shown.index];
  return label ? { batch: shown, label, image: shown.images.get(label.file) } : null;
}

function correct(seen, values) {
  if (!seen) return;
  attempt(async () => {
    const answer = await change("correct", seen.batch, { file: seen.label.file, ...values });
    if (shown === seen.batch) update(shown, answer);
    await list();
  });
}

function finish(command, more = {}) {
  const batch = shown;
  leave(() => change(command, batch, { version: batch.version, ...more }).then(() => refresh()));
}

function accept() {
  if (leaving || $("confirm").disabled) return;
  const unfinished = shown.labels.findIndex(lacksPupil);
  if (unfinished >= 0) choose(unfinished); // the server will refuse, and this is the reason
  finish("confirm", { files: shown.labels.map((label) => label.file) });
}

function undo() {
  leave(async () => {
    if (!changes.length) return;
    const last = changes.pop();
    sessionStorage.setItem("changes", JSON.stringify(changes));
    await refresh((await api("undo", { change: last })).batch);
  });
}

/** Within a sequence; from a single frame, to the batch beside it. */
function step(by) {
  if (shown.labels.length > 1) return leaving || choose(shown.index + by);
  leave(() => refresh(names[names.indexOf(shown.name) + by] ?? shown.name));
}

watchPointer(frame, correct);
for (const state of STATES) $(state).onclick = () => correct(frame(), { state });
for (const name of SLIDERS) {
  const value = () => ({ [name]: Number($(name).value) });
  $(name).oninput = () => frame() && draw($("picture"), frame().image, { ...frame().label, ...value() });
  $(name).onchange = () => correct(frame(), value());
}
$("batch").onchange = ({ target: { value } }) => {
  $("batch").blur();
  leave(() => refresh(value));
};
$("confirm").onclick = ({ detail }) => detail < 2 && accept();
$("undo").onclick = $("restore").onclick = undo;
$("discard").onclick = ({ detail }) => {
  if (leaving || detail > 1) return;
  const count = shown.labels.length + shown.skipped;
  if (count === 1 || confirm(`Delete the ${count} images of ${shown.name}?`)) finish("discard");
};
// A clicked button would keep the focus, and take Enter for itself.
$("review").addEventListener("click", ({ detail, target }) => detail && target.closest("button")?.blur());
addEventListener("resize", () => shown && show(shown));

addEventListener("keydown", (event) => {
  const { key, target, repeat, ctrlKey, metaKey, altKey } = event;
  if (!$("screen").hidden || altKey) return;
  const state = STATES.find((name) => name[0] === key.toLowerCase());
  if (key.toLowerCase() === "z") undo();
  else if (!shown || ctrlKey || metaKey) return;
  else if (key === "ArrowLeft" || key === "ArrowRight") step(key === "ArrowLeft" ? -1 : 1);
  else if (key === "Enter" && !target.matches("button, select")) repeat || accept();
  else if (state) repeat || correct(frame(), { state });
  else return;
  event.preventDefault(); // a slider or the list may have the focus
});
