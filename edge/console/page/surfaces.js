// Lists the surfaces, shows their tags on this screen, and lets their corners be marked.

import { $, api, decode, drawPicture, element, say } from "/shared/api.js";
import { command, showPill } from "./widgets.js";

const CORNERS = ["top left", "top right", "bottom right", "bottom left"];

let surfaces = {};
let listed = "";
let shown = null; // the name of the surface that fills this screen
let still = null; // the picture that is being marked, with its tags and the corners so far

const typed = () => ({ name: $("surface-name").value.trim(), size: $("surface-size").value });
const refuse = (error) => say($("refusal"), error.message);

export function showSurfaces(status) {
  surfaces = status.surfaces;
  $("surfaces").hidden = !status.cameras.scene;
  const key = JSON.stringify(Object.entries(surfaces).map(([name, it]) => [name, it.size, it.unit]));
  if (key !== listed) $("surface-list").replaceChildren(...Object.entries(surfaces).map(listItem));
  listed = key;
}

function listItem([name, { size, unit }]) {
  const button = (text, onclick) => Object.assign(element("button", "", text), { onclick });
  const remove = () => confirm(`Remove ${name}?`) && command("remove_surface", { name });
  const title = [element("b", "", name), element("span", "muted", `${size.join(" × ")} ${unit}`)];
  const buttons = [
    button("Show tags", () => show(name)),
    button("Save tags", () => save(name).catch(refuse)),
    button("Remove", remove),
  ];
  const head = element("div", "row", ...title, element("span", "pill"));
  const item = element("li", "", head, element("div", "row", ...buttons));
  item.dataset.name = name;
  return item;
}

/** Call it once the scene's picture is drawn. */
export function showSurfacesLive({ cameras, surfaces: seen }) {
  const of = (name) => (Object.hasOwn(seen, name) ? seen[name] : null);
  for (const item of $("surface-list").children) {
    showPill(item.querySelector(".pill"), ...describe(of(item.dataset.name)));
  }
  if (cameras.scene) {
    const context = $("scene").querySelector("canvas").getContext("2d");
    context.lineWidth = (2 * cameras.scene.size[0]) / context.canvas.clientWidth;
    for (const { outline } of Object.values(seen)) drawOutline(context, outline, "#1e9be9");
  }
  if (!shown || !surfaces[shown]) return;
  const gaze = of(shown)?.gaze;
  say($("framed-state"), of(shown) ? "" : "The scene camera does not see two of these tags.");
  $("framed-gaze").hidden = !gaze?.inside;
  $("framed-gaze").style.left = `${(100 * gaze?.x) / surfaces[shown].size[0]}%`;
  $("framed-gaze").style.top = `${(100 * gaze?.y) / surfaces[shown].size[1]}%`;
}

function describe(seen) {
  if (!seen) return ["not seen", "warn"];
  if (!seen.gaze) return ["seen, no gaze", "muted"];
  const { x, y, inside } = seen.gaze;
  return inside ? [`gaze ${x.toFixed(0)}, ${y.toFixed(0)}`, "good"] : ["gaze elsewhere", "muted"];
}

function drawOutline(context, points, colour, closed = true) {
  context.strokeStyle = colour;
  context.beginPath();
  for (const point of points) context.lineTo(...point);
  if (closed) context.closePath();
  context.stroke();
}

async function tagsUrl(name) {
  const { svg } = await api(`surface_tags/${name}`);
  return `data:image/svg+xml,${encodeURIComponent(svg)}`;
}

async function show(name) {
  shown = name;
  $("framed").hidden = false;
  $("framed").requestFullscreen?.().catch(() => {});
  try {
    $("framed-tags").src = await tagsUrl(name);
  } catch (error) {
    leave();
    refuse(error);
  }
}

function leave() {
  shown = null;
  $("framed").hidden = true;
  $("framed-tags").removeAttribute("src");
  if (document.fullscreenElement === $("framed")) document.exitFullscreen();
}

async function save(name) {
  Object.assign(element("a", ""), { href: await tagsUrl(name), download: `${name}-tags.svg` }).click();
}

async function startMarking() {
  const { jpeg, ...found } = await api("scene_tags");
  still = { image: await decode("jpeg", jpeg), found, corners: [] };
  say($("refusal"), "");
  $("marking").showModal();
  drawStill();
}

function drawStill() {
  const { image, found, corners } = still;
  const canvas = $("marking-picture");
  canvas.style.width = `min(100%, ${(75 * image.width) / image.height}vh)`;
  const context = drawPicture(canvas, image, found.scene_size);
  const pixel = context.lineWidth;
  context.lineWidth = 2 * pixel;
  for (const tag of Object.values(found.tags_px)) drawOutline(context, tag, "#22b866");
  drawOutline(context, corners, "#f0352f", corners.length === 4);
  for (const corner of corners) {
    context.beginPath();
    context.arc(...corner, 6 * pixel, 0, 2 * Math.PI);
    context.stroke();
  }
  const next = CORNERS[corners.length];
  const done = "Click near a corner to move it, or keep them.";
  say($("marking-step"), next ? `Click the surface's ${next} corner.` : done);
  $("marking-keep").disabled = Boolean(next);
}

$("marking-picture").onclick = ({ clientX, clientY, target }) => {
  const [box, [width, height]] = [target.getBoundingClientRect(), still.found.scene_size];
  const x = ((clientX - box.left) / box.width) * width - 0.5;
  const y = ((clientY - box.top) / box.height) * height - 0.5;
  const distances = still.corners.map((corner) => Math.hypot(corner[0] - x, corner[1] - y));
  const index = distances.length < 4 ? distances.length : distances.indexOf(Math.min(...distances));
  still.corners[index] = [x, y];
  drawStill();
};
$("marking-keep").onclick = () => {
  $("marking").close();
  command("mark_surface", { ...typed(), ...still.found, corners: still.corners });
};
$("marking-cancel").onclick = () => $("marking").close();
$("mark-surface").onclick = () => startMarking().catch(refuse);
$("add-surface").onclick = () => command("add_surface", typed());
$("framed-leave").onclick = leave;
$("framed").onfullscreenchange = () => document.fullscreenElement || leave();

const screenPx = [screen.width, screen.height].map((side) => Math.round(side * devicePixelRatio));
$("surface-size").value = `${screenPx.join("x")}px`;
