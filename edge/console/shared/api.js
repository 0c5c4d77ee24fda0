// Calls to the server that this page came from, and small helpers for the document.

export const $ = (id) => document.getElementById(id);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A GET, or a POST when there is a body. A refusal throws the server's own words. */
export async function api(name, body) {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(`/api/${name}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers,
    signal: AbortSignal.timeout(15000),
  }).catch(() => {
    throw new Error("No answer from gazed. Is it still running?");
  });
  const answer = await response.json().catch(() => {
    throw new Error(response.ok ? "The answer from gazed broke off." : response.statusText);
  });
  if (!response.ok) throw new Error(sentence(answer.error));
  return answer;
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Shows the text, or hides the element when there is none. Text never becomes markup. */
export function say(node, text) {
  node.hidden = !text;
  if (node.textContent !== (text || "")) node.textContent = text || "";
}

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

export async function decode(type, base64) {
  const image = new Image();
  image.src = `data:image/${type};base64,${base64}`;
  await image.decode();
  return image;
}

/**
 * Draws a camera's picture over the whole canvas. The context that it returns takes that camera's
 * pixels, whose origin is the centre of the top-left one; `lineWidth` is one pixel of the screen.
 */
export function drawPicture(canvas, image, [width, height]) {
  const shown = canvas.clientWidth || width;
  canvas.width = Math.round(shown * Math.min(devicePixelRatio, 2));
  canvas.height = Math.round((canvas.width * height) / width);
  const context = canvas.getContext("2d");
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  context.scale(canvas.width / width, canvas.height / height);
  context.translate(0.5, 0.5);
  context.lineWidth = width / shown;
  return context;
}

export function drawPupil(context, { x, y, major, minor, angle_deg }, colour) {
  const pixel = context.lineWidth;
  context.strokeStyle = context.fillStyle = colour;
  context.beginPath();
  context.arc(x, y, 2.5 * pixel, 0, 2 * Math.PI);
  context.fill();
  if (!major || !minor) return;
  context.lineWidth = 1.5 * pixel;
  context.beginPath();
  context.ellipse(x, y, major / 2, minor / 2, ((angle_deg || 0) * Math.PI) / 180, 0, 2 * Math.PI);
  context.stroke();
}
