// Stands in a report's tab until it is made. A tab opened later than the tap would be blocked.

import { $, say } from "/shared/api.js";
import { prepared } from "./prepared.js";

const name = new URLSearchParams(location.hash.slice(1)).get("name") ?? "";
say($("name"), name);
try {
  location.replace(await prepared(name, "report"));
} catch (error) {
  $("making").hidden = true;
  say($("refusal"), error.message);
}
