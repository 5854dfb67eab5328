// Where the time went.

import { h } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { card } from "../lib/widgets.js";

const STAGES = {
  receive: "Receive the body",
  read: "Read it",
  prepare: "Make the prompt",
  grammar: "Build the grammar",
  wait: "Queue and prefill",
  generate: "Generate",
};

export function timeCard({ times, usage }) {
  const parts = Object.entries(times).map(([stage, seconds]) => [stage, STAGES[stage], seconds]);
  const rate =
    times.generate > 0.05 &&
    usage?.completion_tokens > 1 &&
    (usage.completion_tokens - 1) / times.generate;
  const speed =
    rate &&
    h("span", { class: "muted small" }, `${number(Number(rate.toPrecision(3)))} tokens a second`);
  return card("Time", speed, shares(parts, duration, "listed"));
}

/** A bar and its legend. A part has a kind, which gives its colour, a label and an amount. */
export function shares(parts, written, look = "") {
  const total = parts.reduce((sum, [, , amount]) => sum + amount, 0) || 1;
  const segments = parts.map(
    ([kind, , amount]) => amount && h("span", { class: kind, "--share": amount / total }),
  );
  const legend = parts.map(([kind, label, amount]) =>
    h("li", { class: kind }, label, " ", h("b", null, written(amount))),
  );
  return [
    h("div", { class: "shares", "aria-hidden": "true" }, segments),
    h("ul", { class: `legend ${look}` }, legend),
  ];
}
