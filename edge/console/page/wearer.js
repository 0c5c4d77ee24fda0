// Who is in force, how well the headset fits them now, and their own last result.

import { $, element, say, sentence } from "/shared/api.js";
import { showQuality } from "./quality.js";
import { command, showPill } from "./widgets.js";

const FITS = {
  off: ["fit unchecked", "warn"],
  checking: ["checking the fit", "warn"],
  watching: ["fits", "good"],
  compensating: ["slip compensated", "good"],
  lost: ["fit lost", "bad"],
};

let calibration = null;
let edited = false; // the box holds what the user typed, and is theirs until it is acted on
let drawn = "";

const folded = (name) => name.normalize().toUpperCase().toLowerCase();
export const typedWearer = () => $("wearer").value.trim();

export function showWearer(newest, busy, hasScene) {
  const switched = newest.wearer !== calibration?.wearer;
  calibration = newest;
  const { wearer, wearers, calibrated, quality, problem, result, can_restore } = calibration;
  if (switched && folded(typedWearer()) === folded(wearer)) edited = false;
  if (!edited && $("wearer").value !== wearer) $("wearer").value = wearer;
  const typed = typedWearer();
  const another = folded(typed) !== folded(wearer);

  say($("in-force"), calibrated ? `In force: ${wearer}` : `No gaze: ${wearer} is not calibrated`);
  showFit();
  say($("problem"), sentence(problem ?? ""));
  const waiting = calibrated ? ` Until then, ${wearer} stays in force.` : "";
  const isNew = typed && another && !isStored(typed);
  say($("newcomer"), isNew && `${typed} is new. Press Calibrate.${waiting}`);
  $("validate").disabled = !calibrated || another;
  $("recentre").disabled = (hasScene && !calibrated) || another; // a look ahead needs no calibration
  $("restore").hidden = !can_restore || another;

  const theirs = result && !busy && (!another || folded(result.wearer) === folded(typed));
  const whose = theirs && result.wearer !== wearer ? `${result.wearer}: ` : "";
  say($("result"), theirs && whose + sentence(result.message));
  $("result").className = result?.ok ? "good" : "alert";

  const validated = result?.procedure === "validate" && result.wearer === wearer && result.quality;
  const shown = !busy && !another && (validated || quality);
  $("quality").hidden = !shown;
  const made = `The calibration in force for ${wearer}, as measured when it was made`;
  say($("measured"), validated ? `The last validation of ${wearer}` : made);
  const key = JSON.stringify([wearers, shown, innerWidth]);
  if (key === drawn) return;
  drawn = key;
  $("wearers").replaceChildren(...wearers.map((name) => element("option", "", name)));
  if (shown) showQuality(shown);
}

function showFit() {
  const { calibrated, problem, slippage } = calibration;
  const state = slippage.state === "watching" && !slippage.remembered ? "off" : slippage.state;
  const [text, tone] = calibrated ? FITS[state] : [problem ? "set aside" : "none yet", "warn"];
  showPill($("calibrated"), text, tone);
  const error = slippage.error_deg && `Estimated error now: ${slippage.error_deg.toFixed(1)}°.`;
  const message = slippage.message && `${sentence(slippage.message)}.`;
  say($("fit"), calibrated && [error, message].filter(Boolean).join(" "));
  $("fit").className = tone === "good" ? "muted" : tone;
}

function isStored(name) {
  return calibration.wearers.some((stored) => folded(stored) === folded(name));
}

$("wearer").oninput = () => (edited = true);
// A new name changes nothing until its calibration has succeeded.
$("wearer").onchange = async () => {
  const wearer = typedWearer();
  edited = true;
  if (!calibration || !isStored(wearer)) return;
  const switched = await command("select_wearer", { wearer });
  const unchanged = !switched || folded(wearer) === folded(calibration.wearer);
  if (unchanged && typedWearer() === wearer) edited = false;
};
$("restore").onclick = () => command("restore");
