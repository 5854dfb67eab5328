// A call with its verdict, as the playground and a record both show it.

import { h } from "./dom.js";
import { indented } from "./format.js";
import { badge, place } from "./widgets.js";

const VERDICTS = {
  valid: ["good", "Valid"],
  invalid: ["bad", "Invalid"],
  broken: ["bad", "Broken"],
  cut: ["bad", "Cut off"],
  dropped: ["warn", "Dropped"],
  unchecked: ["warn", "Unchecked"],
  open: ["accent", "Writing"],
};

export const toneOf = (verdict) => VERDICTS[verdict]?.[0] ?? "plain";

export function callView(call, ...below) {
  const verdict = VERDICTS[call.verdict];
  const [before, after] = call.breaks_between ?? [];
  const name =
    call.name === null ? h("span", null, "Not read as a call") : h("code", null, call.name);
  return h(
    "div",
    { class: `call ${toneOf(call.verdict)}` },
    h("div", { class: "call-head" }, name, verdict && badge(...verdict)),
    call.arguments && h("pre", { class: "arguments" }, indented(call.arguments)),
    call.reason && h("p", { class: "reason" }, call.reason),
    call.breaks_between &&
      h("pre", { class: "arguments" }, before, place("bad", "breaks here"), after),
    below,
  );
}
