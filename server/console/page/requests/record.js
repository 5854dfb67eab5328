// One request, explained.

import { fetchRecord, pause } from "../lib/api.js";
import { fill, h, update } from "../lib/dom.js";
import { clock, counted, DIALECTS, duration, isPooling, number } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { writeJson } from "../lib/json.js";
import { button, card, code, copyButton, facts, notice, tabs, toast } from "../lib/widgets.js";
import { openRecord } from "../playground/importing.js";
import { cacheCard } from "./cache.js";
import { outputCards } from "./output.js";
import { saveReport } from "./report.js";
import { stateBadge } from "./row.js";
import { roundsIn, stepViews } from "./steps.js";
import { timeCard } from "./times.js";
import { promptView, tokensView } from "./tokens.js";
import { tree } from "./tree.js";

const ENDINGS = {
  paused:
    "The turn ended at its limit of rounds (--max-tool-rounds), before the model had answered.",
  context: "The turn ended because the context had no room for another round.",
};
const FAILOVERS = {
  moved: "Its engine was lost, and another went on from the tokens so far.",
  lost: "Its engine was lost, and no other could go on.",
};
const POOLED =
  "Its texts are in the body. Vectors and scores are not recorded, and the playground only chats.";

export function recordPane(onFound) {
  const element = h("section", { class: "record stack", "aria-label": "Request" });
  const back = h("a", { class: "back", href: "#/requests" }, icon("back"), "All requests");
  let [watching, sections] = [null, null];

  /** A request that still runs is fetched again until it has ended. */
  async function open(id) {
    watching?.abort();
    if (!id) return;
    const { signal } = (watching = new AbortController());
    element.ariaBusy = true;
    try {
      let record = await fetchRecord(id, signal);
      const state = h("div", { class: "stack" }, standing(record));
      const panels = {
        Summary: () => summary(record),
        Prompt: () => prompt(record),
        Body: () => body(record),
      };
      if (isPooling(record.dialect)) delete panels.Prompt;
      sections = tabs("Parts of the request", panels, sections?.current);
      fill(
        element,
        back,
        h(
          "div",
          { class: "record-head" },
          state,
          actions(() => record),
        ),
        sections.element,
      );
      element.ariaBusy = false;
      onFound(record.record);
      if (!document.activeElement.checkVisibility()) back.focus();
      while (record.state === "running") {
        await pause(1);
        const hadBody = Boolean(record.prompt || record.body);
        record = await fetchRecord(record.record, signal);
        update(state, standing(record));
        sections.refresh("Summary");
        const hasNews = !hadBody && (record.prompt || record.body || record.state !== "running");
        if (hasNews) for (const name of ["Prompt", "Body"]) sections.forget(name);
      }
    } catch (error) {
      if (signal.aborted) return;
      element.ariaBusy = false;
      fill(element, back, notice("bad", error.sentence ?? error.message));
    }
  }

  return { element, open };
}

function standing({ state, dialect, path, model, background, started, seconds, usage, steps, id }) {
  const rounds = roundsIn(steps);
  const figures = [
    clock(started),
    model,
    background && "in the background",
    rounds > 1 && counted(rounds, "round"),
    usage && `${counted(usage.prompt_tokens, "token")} in`,
    usage && !isPooling(dialect) && `${number(usage.completion_tokens)} out`,
    duration(seconds),
  ];
  const kind = path.endsWith("/compact") ? "Compaction" : DIALECTS[dialect];
  return [
    h("div", { class: "row" }, h("h1", null, `${kind} request`), stateBadge(state)),
    h(
      "p",
      { class: "row muted small" },
      h("span", null, figures.filter(Boolean).join(" · ")),
      h("code", null, id),
    ),
  ];
}

function actions(current) {
  const replay = () =>
    openRecord(current()).catch((error) => toast(`This cannot be opened: ${error.message}`));
  return h(
    "div",
    { class: "row" },
    !isPooling(current().dialect) && button("Open in playground", replay, { symbol: "play" }),
    button("Save bug report", () => saveReport(current()), { symbol: "save" }),
  );
}

function summary(record) {
  const { error, state, cut, changes, steps, ending } = record;
  const aborted = record.background
    ? "The response was cancelled or deleted before it had ended."
    : "The client left before the reply had ended.";
  const unchanged =
    record.prompt &&
    h("p", { class: "muted" }, "Nothing. The template took the conversation as it came.");
  const listed = changes.length
    ? h(
        "ul",
        { class: "bullets" },
        changes.map((text) => h("li", null, text)),
      )
    : unchanged;
  return [
    error && notice("bad", h("strong", null, `${error.status} `), error.message),
    state === "aborted" && notice("warn", aborted),
    ending in ENDINGS && notice("warn", ENDINGS[ending]),
    [...new Set(record.failovers)].map((outcome) => notice("warn", FAILOVERS[outcome])),
    cut.length && notice("warn", h("strong", null, "This record is not whole. "), cut.join(" ")),
    isPooling(record.dialect) && notice("plain", POOLED),
    steps.length ? stepViews(record) : outputCards(record),
    record.prompt && cacheCard(record),
    h(
      "div",
      { class: "columns" },
      timeCard(record),
      listed && card("Adapted or left out", null, listed),
    ),
  ];
}

function prompt({ prompt: given, prompt_usage: usage, steps, state }) {
  const later = "This is the first round's. The summary has what each later round added.";
  if (given) return [roundsIn(steps) > 1 && notice("plain", later), promptView(given, usage)];
  return notice(
    "plain",
    state === "running"
      ? "The prompt is still being made."
      : "The request ended before it had a prompt.",
  );
}

function body(record) {
  const { body: given, body_text: text, sampling } = record;
  const set = Object.entries(sampling ?? {}).filter(([, value]) => value !== null);
  const rows = [
    ["Route", h("code", null, `POST ${record.path}`)],
    ["Client", record.playground ? "The playground" : record.client],
    ["Model", record.model],
    ["Sampling", set.map(([name, value]) => `${name} ${value}`).join(", ")],
    [
      "Grammar",
      sampling && (record.grammar ? "A grammar held the output" : "None: the output was free"),
    ],
  ];
  const copying = copyButton(() => text ?? writeJson(given, "  "));
  const shown = given ? tree(given) : text ? tokensView([{ text }]) : code("(empty)");
  return [card("Body", copying, shown), card("As it was served", null, facts(rows))];
}
