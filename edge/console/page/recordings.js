// The list of recordings, and what can be done with each.

import { $, api, element, say, sentence } from "/shared/api.js";
import { prepared } from "./prepared.js";
import { command, showPill } from "./widgets.js";

const FIRST_SHOWN = 3;
const MOST_SHOWN = 1000;
const LOW_BYTES = 1e9;
const BUSY_MS = 2000;
const IDLE_MS = 10000;

const rows = new Map(); // by name, so that a button stays put under a finger
let shown = FIRST_SHOWN;
let listedFor = "";
let listedMs = 0;
let asked = 0;
let waiting = 0;

export function clock(seconds) {
  const two = (count) => String(Math.floor(count % 60)).padStart(2, "0");
  const minutes = seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${two(seconds / 60)}`;
  return `${minutes}:${two(seconds)}`;
}

function size(bytes) {
  const [unit, each] = bytes >= 1e9 ? ["GB", 1e9] : bytes >= 1e6 ? ["MB", 1e6] : ["kB", 1e3];
  return `${(bytes / each).toFixed(bytes < 10 * each ? 1 : 0)} ${unit}`;
}

/** Asks at once when the recorder's state has changed, and otherwise now and then. */
export function showList(state, growing) {
  const due = !waiting && performance.now() - listedMs > (growing ? BUSY_MS : IDLE_MS);
  if (state !== listedFor || due) refresh();
  listedFor = state;
}

async function refresh() {
  const number = ++asked;
  waiting++;
  const listing = await api(`recordings?count=${shown}`).catch((error) => error);
  waiting--;
  listedMs = performance.now();
  if (number !== asked) return;
  if (listing instanceof Error) return say($("shelf"), listing.message);
  const { folder, free_bytes, total, recordings } = listing;
  showPill($("free"), `${size(free_bytes)} free`, free_bytes < LOW_BYTES ? "bad" : "");
  say($("shelf"), total ? `In ${folder}` : `None yet. They will be kept in ${folder}`);
  const older = total - recordings.length;
  say($("more-recordings"), older > 0 && shown < MOST_SHOWN && `Show older ones (${older})`);
  const items = recordings.map(showRow);
  for (const [name, row] of rows) if (!items.includes(row.item)) rows.delete(name);
  const list = $("recording-list");
  const same = items.length === list.children.length && items.every((it, n) => it === list.children[n]);
  if (!same) list.replaceChildren(...items);
}

function showRow({ name, wearer, start_unix_s, seconds, bytes, state, reason }) {
  if (!rows.has(name)) rows.set(name, newRow(name));
  const row = rows.get(name);
  const when = new Date(1000 * start_unix_s).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const facts = [clock(Math.round(seconds)), size(bytes), when, wearer && `\u2068${wearer}\u2069`];
  say(row.facts, facts.filter(Boolean).join(" · "));
  const news = { writing: "Being recorded", incomplete: sentence(`cut short: ${reason}.`) };
  say(row.news, news[state]);
  row.news.className = state === "writing" ? "bad" : "warn";
  row.actions.hidden = state === "writing";
  return row.item;
}

function newRow(name) {
  const [facts, news] = [element("p", "muted"), element("p", "")];
  const report = element("a", "report", "Report");
  const query = new URLSearchParams(location.hash.slice(1));
  query.set("name", name);
  Object.assign(report, { href: `/page/report.html#${query}`, target: "_blank" });
  const button = (kind, text, title, onclick) =>
    Object.assign(element("button", kind, text), { title, onclick });
  const actions = element(
    "div",
    "actions",
    report,
    button("tables", "Tables", "Download CSV files", ({ target }) => download(target, name, "tables")),
    button("whole", "Download", "Download all, with video", ({ target }) => download(target, name, "whole")),
    button("delete", "Delete", "Delete it from the headset", () => confirmDeleting(name, facts.textContent)),
  );
  return { item: element("li", "", element("bdi", "", name), facts, news, actions), facts, news, actions };
}

async function download(button, name, form) {
  const label = button.textContent;
  Object.assign(button, { disabled: true, textContent: "Wait…" });
  try {
    Object.assign(element("a", ""), { href: await prepared(name, form), download: "" }).click();
    say($("refusal"), "");
  } catch (error) {
    say($("refusal"), error.message);
  }
  Object.assign(button, { disabled: false, textContent: label });
}

function confirmDeleting(name, facts) {
  const dialog = $("deleting");
  say($("deleting-name"), name);
  say($("deleting-facts"), facts);
  dialog.returnValue = "";
  dialog.onclose = () => dialog.returnValue && command("delete_recording", { name }).then(refresh);
  dialog.showModal();
}

$("more-recordings").onclick = () => {
  shown = Math.min(shown * 5, MOST_SHOWN);
  refresh();
};
