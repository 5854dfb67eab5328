// One request in the list.

import { toneOf } from "../lib/calls.js";
import { fill, h } from "../lib/dom.js";
import { capital, clock, duration, number, percent } from "../lib/format.js";
import { server } from "../lib/server.js";
import { badge } from "../lib/widgets.js";

const STATES = {
  ok: ["good", "Done"],
  running: ["accent", "Running"],
  refused: ["bad", "Refused"],
  failed: ["bad", "Failed"],
  aborted: ["warn", "Aborted"],
};
const CALLS_SHOWN = 3;

export const stateBadge = (state) => badge(...STATES[state]);

export function drawRow(element, summary) {
  const { usage, calls, state, error, reply, last_role: role } = summary;
  const named = calls
    .slice(0, CALLS_SHOWN)
    .map(({ name, verdict }) => h("code", { class: `badge ${toneOf(verdict)}` }, name ?? "call"));
  const rest = calls.length > CALLS_SHOWN && `+${calls.length - CALLS_SHOWN}`;
  const figures = [
    clock(summary.started),
    server.models.length > 1 && summary.model,
    usage && `${number(usage.prompt_tokens)} in`,
    usage?.cached_tokens &&
      !summary.cache_miss &&
      `${percent(usage.cached_tokens, usage.prompt_tokens)} cached`,
    duration(summary.seconds),
  ];
  return fill(
    element,
    summary.last_message &&
      h("span", { class: "line muted" }, h("b", null, role ?? "prompt"), summary.last_message),
    (error || reply || calls.length) &&
      h(
        "span",
        { class: "line" },
        h("b", null, error ? "error" : "model"),
        named,
        rest,
        error ?? reply,
      ),
    h(
      "span",
      { class: "figures" },
      h("span", { class: "muted" }, figures.filter(Boolean).join(" · ")),
      h(
        "span",
        { class: "chips" },
        state !== "ok" && stateBadge(state),
        summary.bad_calls && badge("bad", "Bad call"),
        summary.rounds > 1 && badge("plain", `${summary.rounds} rounds`),
        summary.fitted.map((how) => badge("warn", capital(how))),
        summary.moved && badge("warn", "Engine lost"),
        summary.held && badge("warn", "Held back"),
        summary.rewritten && badge("warn", "Written again"),
        summary.cache_miss && badge("warn", "Cache miss"),
        summary.finish === "length" && !summary.bad_calls && badge("warn", "Token limit"),
      ),
    ),
  );
}
