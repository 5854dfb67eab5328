// Where the time went.

import { h } from "../lib/dom.js";
import { counted, duration, isPooling, number, percent } from "../lib/format.js";
import { card, shares } from "../lib/widgets.js";

const STAGES = {
  receive: "Receive the body",
  read: "Read it",
  prepare: "Make the prompt",
  grammar: "Build the grammar",
  hold: "Held back",
  wait: "Queue and prefill",
  generate: "Generate",
  tools: "The server's tools",
};

export function timeCard({ dialect, times, usage, hold, drafts }) {
  const names = isPooling(dialect) ? { ...STAGES, prepare: "Queue and compute" } : STAGES;
  const stages = Object.keys(names).filter((stage) => stage in times);
  const parts = stages.map((stage) => [stage, names[stage], times[stage]]);
  const rate =
    times.generate > 0.05 &&
    usage?.completion_tokens > 1 &&
    (usage.completion_tokens - 1) / times.generate;
  const speed =
    rate &&
    h("span", { class: "muted small" }, `${number(Number(rate.toPrecision(3)))} tokens a second`);
  const bar = shares(parts, duration, "listed");
  return card("Time", speed, bar, hold && whyHeld(hold), drafts && drafting(drafts));
}

function drafting({ drafted, accepted }) {
  const share = `${number(accepted)} of ${counted(drafted, "drafted token")}`;
  return h("p", { class: "muted small" }, `Accepted ${share} (${percent(accepted, drafted)}).`);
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
