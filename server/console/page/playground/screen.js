// The playground: chat with the model, and play its tools.

import { fill, h } from "../lib/dom.js";
import { button, notice, select } from "../lib/widgets.js";
import { chat } from "./chat.js";
import { composer } from "./composer.js";
import { openEarlierChats } from "./earlier.js";
import { EXAMPLES } from "./examples.js";
import { openPasteDialog } from "./importing.js";
import { resultsForm } from "./results.js";
import { settingsPanel } from "./settings.js";
import { openCodeDialog } from "./snippets.js";
import { liveView, turnView } from "./turns.js";

const NEAR_THE_END = 80;

export function playgroundScreen() {
  const element = h("div", { class: "playground" });
  const built = chat.loaded.then(() => build(element));
  return { element, show: async () => (await built)() };
}

/** Returns what is to be done whenever the screen is opened. */
function build(element) {
  const log = h("div", { class: "log" });
  const scroller = h("div", { class: "scroller" }, log);
  const settings = settingsPanel();
  const box = composer(send);
  const toggle = button("Tools", () => showSettings(!element.classList.contains("with-settings")), {
    look: "narrow-only",
    symbol: "sliders",
    "aria-expanded": "false",
  });
  let live = null;
  let frame = 0;

  function showSettings(isShown) {
    element.classList.toggle("with-settings", isShown);
    toggle.ariaExpanded = isShown;
  }

  /** If they are not, it shows where. */
  function areSettingsValid() {
    showSettings(settings.matches(":invalid"));
    return settings.reportValidity();
  }

  /** Says whether it was sent. */
  function send(messages, at) {
    if (!areSettingsValid() || chat.isRunning) return false;
    chat.send(messages, at);
    box.focus();
    return true;
  }

  function start(example) {
    const { title, about, ...state } = structuredClone(example);
    const { model } = chat.state.options;
    if (model) state.options = { ...state.options, model };
    chat.replace(state, "The example replaced your chat.");
    box.focus();
  }

  function startAnew() {
    const { system, options, samples, boxes } = structuredClone(chat.state);
    chat.replace({ system, options, samples, boxes }, "The chat was cleared.");
    box.focus();
  }

  const isAtTheEnd = () =>
    scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;
  const toTheEnd = () => (scroller.scrollTop = chat.state.turns.length ? scroller.scrollHeight : 0);

  function draw() {
    const { turns, remark } = chat.state;
    const follows = !live || isAtTheEnd();
    const calls = chat.openCalls;
    live = chat.isRunning ? liveView(turns.at(-1)) : null;
    const views = (live ? turns.slice(0, -1) : turns).map((turn, at) => turnView(turn, at, send));
    const waits = turns.length && !turns.at(-1).id && !calls.length;
    fill(
      log,
      remark && notice("plain", remark),
      turns.length ? views : welcome(start),
      live?.element,
      calls.length && resultsForm(calls, send),
      waits &&
        h(
          "div",
          { class: "row end" },
          button("Let the model answer", () => send([]), { look: "primary", symbol: "play" }),
        ),
    );
    if (follows) toTheEnd();
    const isIdle =
      document.activeElement === document.body || box.element.contains(document.activeElement);
    if (isIdle && !box.typed())
      log.querySelector(".results textarea")?.focus({ preventScroll: true });
  }

  function grow() {
    frame ||= requestAnimationFrame(() => {
      const follows = isAtTheEnd();
      frame = 0;
      live?.grow();
      if (follows) toTheEnd();
    });
  }

  const examples = select([["", "Examples"], ...EXAMPLES.map(({ title }, at) => [at, title])], {
    "aria-label": "Examples",
    onchange: () => {
      if (examples.value) start(EXAMPLES[examples.value]);
      examples.value = "";
    },
  });
  const copyAsCode = () => areSettingsValid() && openCodeDialog(box.typed());
  const toolbar = h(
    "div",
    { class: "toolbar" },
    h("h1", { class: "unseen" }, "Playground"),
    button("New chat", startAnew),
    button("Earlier…", openEarlierChats),
    examples,
    button("Paste…", openPasteDialog),
    h("span", { class: "hint" }),
    button("Copy as code", copyAsCode, { symbol: "copy" }),
    toggle,
  );
  fill(element, toolbar, h("div", { class: "talk" }, scroller, box.element), settings);
  element.addEventListener("keydown", (event) => event.key === "Escape" && chat.stop());
  chat.addEventListener("turns", draw);
  chat.addEventListener("replaced", draw);
  chat.addEventListener("grown", grow);
  draw();
  return toTheEnd;
}

function welcome(start) {
  const choices = EXAMPLES.map((example) =>
    h(
      "button",
      { type: "button", class: "card example", onclick: () => start(example) },
      h("strong", null, example.title),
      h("span", { class: "muted" }, example.about),
    ),
  );
  return h(
    "div",
    { class: "welcome stack" },
    h("h2", null, "Try the model with tools"),
    h(
      "p",
      { class: "muted" },
      "Start from an example, paste your own tools or a whole request, or just write.",
    ),
    h("div", { class: "examples" }, choices),
  );
}
