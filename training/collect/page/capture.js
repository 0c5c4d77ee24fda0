// Shows the marker and passes on the wearer's answers. The server judges them.

import { $, api, say } from "/shared/api.js";
import { attempt, refresh } from "./review.js";

const ARROWS = { up: "↑", right: "→", down: "↓", left: "←" };

let answering = false;

function showTarget({ place, arrow }) {
  if (!place) return leave();
  [$("ring").style.left, $("ring").style.top] = place.map((share) => `${100 * share}%`);
  $("arrow").textContent = ARROWS[arrow];
  $("screen").hidden = false;
}

async function leave() {
  $("screen").hidden = true;
  if (document.fullscreenElement) document.exitFullscreen();
  const target = await refresh();
  $("capture").hidden = !target;
  if (!target) return;
  say($("done"), `${target.done} of ${target.total} positions`);
  say($("start"), target.done ? "Go on" : "Start");
  $("start").hidden = !target.place;
}

async function answer(arrow) {
  answering = true;
  try {
    await showTarget(await api("answer", { arrow }));
    say($("hint"), "");
  } catch (error) {
    say($("hint"), error.message);
    await showTarget((await api("overview")).target);
  } finally {
    answering = false;
  }
}

$("start").onclick = () =>
  attempt(async () => {
    say($("hint"), "");
    await showTarget(await api("show", {}));
    $("screen").requestFullscreen?.().catch(() => {});
  });

// In full screen, the browser keeps Esc for itself.
document.onfullscreenchange = () => {
  if (!document.fullscreenElement && !$("screen").hidden) attempt(leave);
};

addEventListener("keydown", ({ key, repeat }) => {
  if ($("screen").hidden) return;
  if (key === "Escape") attempt(leave);
  const arrow = key.replace("Arrow", "").toLowerCase();
  if (arrow in ARROWS && !repeat && !answering) attempt(() => answer(arrow));
});

attempt(leave);
