// The Record buttons, and word of how each recording ended, wherever the page is scrolled to.

import { $, element, say } from "/shared/api.js";
import { clock, showList } from "./recordings.js";
import { command } from "./widgets.js";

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

let asking = "";

/** The second half of a double tap must not meet a refusal, or undo the first. */
async function toggle(event) {
  const request = recording?.active ? "stop_recording" : "start_recording";
  if (event?.detail > 1 || asking === request) return;
  asking = request;
  await command(request, recording?.active ? {} : { name: $("recording-name").value });
  asking = "";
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
