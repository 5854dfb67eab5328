// The live list, grouped by conversation. The server filters and searches.

import { events, pause, send } from "../lib/api.js";
import { arrange, fill, h, setText } from "../lib/dom.js";
import { counted, DIALECTS, number } from "../lib/format.js";
import { server } from "../lib/server.js";
import { button, code, notice, select } from "../lib/widgets.js";
import { drawRow } from "./row.js";

const FILTER = "toolwire.filter";
const PAGE = 200;
const TURNS_SHOWN = 4;
const SHOWS = [
  ["", "All requests"],
  ["bad-call", "Bad calls"],
  ["cache-miss", "Cache misses"],
  ["adapted", "Adapted or left out"],
  ["error", "Errors"],
  ["aborted", "Aborted"],
  ["running", "Running"],
  ["held", "Held back"],
];

export function requestList() {
  const search = h("input", {
    type: "search",
    "aria-label": "Search",
    placeholder: "Search prompts and outputs",
    maxlength: 500,
  });
  const show = select(SHOWS, { "aria-label": "Show", onchange: start });
  const dialect = select([["", "All dialects"], ...Object.entries(DIALECTS)], {
    "aria-label": "Dialect",
    onchange: start,
  });
  const [above, listed, below] = [h("div"), h("div"), h("div", { class: "list-end" })];
  const controls = [search, show, dialect];
  const [whose, ...last] = JSON.parse(sessionStorage.getItem(FILTER)) ?? [];
  if (whose === server.status.owner) controls.forEach((each, at) => (each.value = last[at]));
  const more = button("Show older requests", () => start((limit += PAGE)));
  /** By record: its summary and its element. */
  const rows = new Map();
  const groups = new Map();
  let [limit, hasMore, selected, watching, typing] = [PAGE, false, null, null, 0];

  const isFiltered = () => Boolean(search.value || show.value || dialect.value);
  const stop = () => watching?.abort();

  async function start() {
    stop();
    const { signal } = (watching = new AbortController());
    const query = new URLSearchParams({ search: search.value, limit });
    for (const { value } of [show, dialect]) if (value) query.append("show", value);
    while (!signal.aborted) {
      try {
        let isFirst = true;
        for await (const news of events(await send(`console/feed?${query}`, { signal }))) {
          if (isFirst) fill(above, !server.status.record_requests && howToRecord());
          take(news, isFirst);
          isFirst = false;
        }
      } catch (error) {
        if (error.status) fill(above, notice("bad", error.sentence));
      }
      await pause(1);
    }
  }

  function take({ requests, gone, has_more }, isWhole) {
    const kept = new Set(requests.map(({ record }) => record));
    for (const name of isWhole ? [...rows.keys()].filter((each) => !kept.has(each)) : gone)
      rows.delete(name);
    for (const summary of requests) {
      const element =
        rows.get(summary.record)?.element ??
        h("a", { class: "request", href: `#/requests/${summary.record}` });
      rows.set(summary.record, { summary, element: drawRow(element, summary) });
    }
    hasMore = has_more;
    draw();
  }

  function draw() {
    const newestFirst = [...rows.values()].sort((a, b) => b.summary.started - a.summary.started);
    const byConversation = Map.groupBy(newestFirst, ({ summary }) => summary.conversation);
    for (const name of groups.keys()) if (!byConversation.has(name)) groups.delete(name);
    for (const [name, { element }] of rows) element.ariaCurrent = name === selected ? "true" : null;
    arrange(
      listed,
      [...byConversation].map(([name, members]) => drawGroup(name, members)),
    );
    const nothing = isFiltered()
      ? "No request matches."
      : "No requests yet. They show here as they come.";
    arrange(below, hasMore ? [more] : rows.size ? [] : [h("p", { class: "muted" }, nothing)]);
  }

  function drawGroup(name, members) {
    if (!groups.has(name)) groups.set(name, newGroup(draw));
    const group = groups.get(name);
    const { question, dialect: spoken, playground } = members.at(-1).summary;
    group.isOpen ||= members.slice(TURNS_SHOWN).some(({ summary }) => summary.record === selected);
    const shown = group.isOpen || isFiltered() ? members : members.slice(0, TURNS_SHOWN);
    const folded = members.length - shown.length;
    setText(group.title, question || "No message was read");
    setText(
      group.about,
      `${playground ? "Playground" : DIALECTS[spoken]} · ${counted(members.length, "request")}`,
    );
    setText(group.unfold, `Show ${number(folded)} earlier`);
    arrange(group.element, [
      group.head,
      ...shown.map(({ element }) => element),
      ...(folded ? [group.unfold] : []),
    ]);
    return group.element;
  }

  /** From outside the list, the first step leads to the open request or else to the first. */
  function move(step) {
    const stops = [...listed.querySelectorAll("a, button")];
    const at = stops.indexOf(document.activeElement);
    const next = at < 0 ? (listed.querySelector("[aria-current]") ?? stops[0]) : stops[at + step];
    next?.focus();
  }

  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(start, 200);
  });
  search.addEventListener("keydown", ({ key }) => key === "ArrowDown" && move(1));

  function keepFilter() {
    const values = controls.map(({ value }) => value);
    sessionStorage.setItem(FILTER, JSON.stringify([server.status.owner, ...values]));
  }

  const filters = h("div", { class: "filters", role: "search", oninput: keepFilter }, controls);
  const scroller = h("div", { class: "scroller" }, above, listed, below);
  const element = h("section", { class: "list", "aria-label": "Requests" }, filters, scroller);
  function mark(name) {
    selected = name;
    if (rows.size) draw();
  }
  return { element, search, start, stop, mark, move };
}

function newGroup(draw) {
  const group = { title: h("h2"), about: h("span", { class: "muted small" }), isOpen: false };
  const unfold = () => {
    const last = group.unfold.previousElementSibling;
    group.isOpen = true;
    draw();
    last.nextElementSibling?.focus();
  };
  group.head = h("header", null, group.title, group.about);
  group.unfold = button("", unfold, { look: "quiet" });
  group.element = h("section", { class: "conversation" });
  return group;
}

function howToRecord() {
  return h(
    "div",
    { class: "notice plain stack", role: "note" },
    h("strong", null, "Recording is off"),
    h(
      "p",
      null,
      "Records hold users' text, so only this browser's playground shows here. To see what agents send, start the server with:",
    ),
    code("--record-requests 200"),
  );
}
