// The Record buttons, and word of how each recording ended, wherever the page is scrolled to.

import { $, element, say, sleep } from "/shared/api.js";
import { clock, showList } from "./recordings.js";
import { command } from "./widgets.js";

const DOUBLE_TAP_MS = 400;

let recording = null;
let told = "";

const nameOf = (path) => element("bdi", "", path.split("/").pop());

export function showRecorder(newest) {
  const first = !recording;
  recording = newest;
  const { active, saving, path, seconds, error, cut } = recording;
  for (const button of document.querySelectorAll(".record")) {
    say(button, active ? `Stop ${clock(seconds)}` : "Record");
    button.classList.toggle("on", active);
  }
  const state = JSON.stringify([active, saving, path, error, cut]);
  showList(state, active || saving);
  if (state === told) return;
  told = state;
  if (cut && cut !== path && !error && active) {
    tell("alert", "A restart cut ", nameOf(cut), " short. Recording goes on in ", nameOf(path), ".");
  } else if (error && path) tell("alert", nameOf(path), ` stopped: ${error}.`);
  else if (error) tell("alert", `Recording failed: ${error}.`);
  else if (saving) tell("", "Saving ", nameOf(path), "…");
  else if (path && !active && !first) tell("good", "Saved ", nameOf(path), ".");
  else $("ended").hidden = true;
}

function tell(tone, ...words) {
  $("recorded").replaceChildren(...words);
  $("ended").className = tone;
  $("ended").hidden = false;
}

let asking = false; // a second tap must not meet a refusal, or undo the first

async function toggle() {
  if (asking || !recording) return;
  asking = true;
  const name = $("recording-name").value;
  const done = await (recording.active ? command("stop_recording") : command("start_recording", { name }));
  if (done) await sleep(DOUBLE_TAP_MS);
  asking = false;
}

$("record").onclick = toggle;
$("record-named").onclick = toggle;
$("naming").onsubmit = (event) => {
  event.preventDefault();
  $("recording-name").blur(); // which puts a phone's keyboard away
  if (!recording?.active) toggle(); // Enter never stops one
};
$("ended-close").onclick = () => ($("ended").hidden = true);
$("ended-show").onclick = () => {
  $("ended").hidden = true;
  $("recordings").scrollIntoView();
};
