// The requests: a live list, and beside it the one that is open.

import { fill, h } from "../lib/dom.js";
import { requestList } from "./list.js";
import { recordPane } from "./record.js";

export function requestsScreen() {
  const list = requestList();
  const pane = recordPane(list.mark);
  const side = h("div", { class: "scroller" });
  const element = h("div", { class: "requests" }, list.element, side);
  let isShown = false;

  function show(argument) {
    const id = decoded(argument);
    if (!isShown) list.start();
    isShown = true;
    element.classList.toggle("with-record", Boolean(id));
    if (!id) list.mark(null);
    fill(side, id ? pane.element : h("div", { class: "centered" }, invitation()));
    side.scrollTop = 0;
    pane.open(id);
  }

  function hide() {
    isShown = false;
    list.stop();
    pane.open(null);
  }

  // A browser has few connections for one server, so a tab that is not seen gives its own back.
  document.addEventListener(
    "visibilitychange",
    () => isShown && (document.hidden ? list.stop() : list.start()),
  );
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (!isShown || target.closest("input, select, textarea, dialog")) return;
    const isInList = !side.contains(target) && list.element.checkVisibility();
    const step = isInList && { ArrowDown: 1, ArrowUp: -1 }[key];
    if (key === "/") list.search.focus();
    else if (step) list.move(step);
    else return;
    event.preventDefault();
  });
  return { element, show, hide };
}

function decoded(argument) {
  try {
    return decodeURIComponent(argument ?? "");
  } catch {
    return argument;
  }
}

function invitation() {
  const keys = [
    h("kbd", null, "↑"),
    h("kbd", null, "↓"),
    " move through the list, ",
    h("kbd", null, "/"),
    " searches.",
  ];
  return h(
    "div",
    { class: "stack empty" },
    h("h2", null, "Choose a request"),
    h("p", { class: "muted" }, "See what the model saw, what it wrote, and where the time went."),
    h("p", { class: "muted small" }, keys),
  );
}
