// A turn step by step: each round, and what the server did between them.

import { h } from "../lib/dom.js";
import { counted, duration, indented, number } from "../lib/format.js";
import { badge, card, code, notice } from "../lib/widgets.js";
import { column, outputCard } from "./output.js";
import { tokensView } from "./tokens.js";

const APPROVALS = {
  asked: ["warn", "Approval asked for", "Not run. The turn ended, for the client to answer."],
  given: ["plain", "Approved"],
  denied: ["warn", "Denied", "Not run. The model was told so."],
};
const MOST_NAMES = 20;

export const roundsIn = (steps) => steps.filter(({ output }) => output).length;

export function stepViews(record) {
  const views = { round, summary: round, call, listing, truncated, cleared, compacted };
  let count = 0;
  return record.steps.map((step) => views[step.type](step, record, step.output && ++count));
}

function round({ type, usage, seconds, prompt, output }, { called_tools: tools }, count) {
  const figures = [
    `${counted(usage.prompt_tokens, "token")} in`,
    usage.cached_tokens !== null && `${number(usage.cached_tokens)} cached`,
    `${number(usage.completion_tokens)} out`,
    duration(seconds),
  ];
  const shared = prompt && counted(prompt.shared_tokens, "token");
  const added =
    prompt &&
    h(
      "details",
      null,
      h("summary", null, `Its prompt, after the ${shared} that it shares with the round before`),
      tokensView(prompt.pieces),
    );
  const line = h("p", { class: "muted small" }, figures.filter(Boolean).join(" · "));
  const title = `Round ${count}${type === "summary" ? ": a summary" : ""}`;
  return outputCard(title, output, tools, line, added);
}

function call({ name, arguments: given, approval, result, error, seconds }, { state }) {
  const [tone, label, unrun] = APPROVALS[approval] ?? [];
  const missing = state === "running" ? "It still runs." : "The request ended before it came.";
  const chips = h(
    "span",
    { class: "chips" },
    label && badge(tone, label),
    error && badge("bad", error === "tool" ? "Failed" : `Failed: ${error}`),
    seconds !== null && badge("plain", duration(seconds)),
  );
  const outcome = result === null ? h("p", { class: "muted" }, unrun ?? missing) : code(result);
  const columns = [given && column("Arguments", code(indented(given))), column("Result", outcome)];
  return card(`The server's tool ${name}`, chips, h("div", { class: "columns" }, columns));
}

function listing({ server, tools, error }) {
  const who = ["The MCP server ", h("code", null, server)];
  if (error) return notice("bad", who, ` did not list its tools: ${error}`);
  const names = tools.slice(0, MOST_NAMES).join(", ") + (tools.length > MOST_NAMES ? ", …" : "");
  return notice("plain", who, ` listed ${counted(tools.length, "tool")}`, names && `: ${names}`);
}

const fitted = (tone, title, text) => notice(tone, h("strong", null, `${title}. `), text);

function truncated({ rounds, tokens }) {
  const size = `about ${counted(tokens, "token")}`;
  return fitted(
    "warn",
    "Truncated",
    `The model did not get the history's first ${counted(rounds, "round")}, ${size}.`,
  );
}

function cleared({ what, count, dropped, tokens }) {
  const lost =
    what === "reasoning"
      ? `the reasoning of ${counted(count, "turn")}`
      : `the content of ${counted(count, "tool use")}`;
  const whole = dropped ? ` Of these, ${number(dropped)} lost their calls too.` : "";
  return fitted(
    "warn",
    "Cleared",
    `The model did not get ${lost}, ${counted(tokens, "token")}.${whole}`,
  );
}

function compacted({ error }) {
  return error === null
    ? fitted("warn", "Compacted", "The summary above took the place of the history.")
    : fitted("bad", "The history stays as it was", error);
}
