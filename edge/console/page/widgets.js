import { $, api, element, say } from "/shared/api.js";

/** Resolves to whether the daemon accepted it. A refusal stays up until the next command. */
export async function command(name, body = {}) {
  const refusal = await api(name, body).then(() => "", (error) => error.message);
  say($("refusal"), refusal);
  return !refusal;
}

export const fixed = (value, digits, unit) => (value == null ? "–" : value.toFixed(digits) + unit);

export function showFigures(list, figures) {
  const pairs = Object.entries(figures).map(([name, value]) =>
    element("div", "", element("dt", "muted", name), element("dd", "", value)),
  );
  list.replaceChildren(...pairs);
}

export function showPill(pill, text, tone) {
  say(pill, text);
  pill.className = `pill ${tone}`;
}
