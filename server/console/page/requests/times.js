// Where the time went.

import { h } from "../lib/dom.js";
import { counted, duration, number } from "../lib/format.js";
import { card, shares } from "../lib/widgets.js";

const STAGES = {
  receive: "Receive the body",
  read: "Read it",
  prepare: "Make the prompt",
  grammar: "Build the grammar",
  hold: "Held back",
  wait: "Queue and prefill",
  generate: "Generate",
};

export function timeCard({ times, usage, hold }) {
  const parts = Object.entries(times).map(([stage, seconds]) => [stage, STAGES[stage], seconds]);
  const rate =
    times.generate > 0.05 &&
    usage?.completion_tokens > 1 &&
    (usage.completion_tokens - 1) / times.generate;
  const speed =
    rate &&
    h("span", { class: "muted small" }, `${number(Number(rate.toPrecision(3)))} tokens a second`);
  return card("Time", speed, shares(parts, duration, "listed"), hold && whyHeld(hold));
}

function whyHeld({ is_held, size, running, paused, held }) {
  const who = `running turns took ${number(running)} and earlier ones ${number(paused)}`;
  return h(
    "p",
    { class: "muted small" },
    `It ${is_held ? "is" : "was"} held back so as not to push others out of the KV cache. `,
    `Of its ${counted(size, "token")}, ${who}. `,
    held > 1 && `${counted(held - 1, "other turn")} also waited.`,
  );
}
