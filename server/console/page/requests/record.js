// One request, explained.

import { fetchRecord, pause } from "../lib/api.js";
import { fill, h, update } from "../lib/dom.js";
import { clock, counted, DIALECTS, duration, number } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { writeJson } from "../lib/json.js";
import { button, card, code, copyButton, facts, notice, tabs, toast } from "../lib/widgets.js";
import { openRecord } from "../playground/importing.js";
import { cacheCard } from "./cache.js";
import { outputCards } from "./output.js";
import { saveReport } from "./report.js";
import { stateBadge } from "./row.js";
import { timeCard } from "./times.js";
import { promptView, tokensView } from "./tokens.js";
import { tree } from "./tree.js";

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
        const hadPrompt = Boolean(record.prompt);
        record = await fetchRecord(record.record, signal);
        update(state, standing(record));
        sections.refresh("Summary");
        const hasNews = !hadPrompt && (record.prompt || record.state !== "running");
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

function standing({ state, dialect, started, seconds, usage, id }) {
  const figures = [
    clock(started),
    usage && `${counted(usage.prompt_tokens, "token")} in`,
    usage && `${number(usage.completion_tokens)} out`,
    duration(seconds),
  ];
  return [
    h("div", { class: "row" }, h("h1", null, `${DIALECTS[dialect]} request`), stateBadge(state)),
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
    button("Open in playground", replay, { symbol: "play" }),
    button("Save bug report", () => saveReport(current()), { symbol: "save" }),
  );
}

function summary(record) {
  const { error, state, cut, changes } = record;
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
    state === "aborted" && notice("warn", "The client left before the reply had ended."),
    cut.length && notice("warn", h("strong", null, "This record is not whole. "), cut.join(" ")),
    outputCards(record),
    record.prompt && cacheCard(record),
    h(
      "div",
      { class: "columns" },
      timeCard(record),
      listed && card("Adapted or left out", null, listed),
    ),
  ];
}

function prompt({ prompt: given, usage, state }) {
  if (given) return promptView(given, usage);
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
