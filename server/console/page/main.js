// Put the page together, and show the screen that the address names.

import { fill, h, update } from "./lib/dom.js";
import { isLost, server, watchServer } from "./lib/server.js";
import { notice } from "./lib/widgets.js";
import { overviewScreen } from "./overview/screen.js";
import { playgroundScreen } from "./playground/screen.js";
import { requestsScreen } from "./requests/screen.js";
import { topBar } from "./shell/bar.js";
import { keyForm } from "./shell/key.js";

const SCREENS = {
  overview: { title: "Overview", make: overviewScreen },
  playground: { title: "Playground", make: playgroundScreen },
  requests: { title: "Requests", make: requestsScreen },
};
const SCROLL_KEYS = ["PageDown", "PageUp", "Home", "End", " ", "ArrowDown", "ArrowUp"];
const bar = topBar(SCREENS);
const main = h("main");
const trouble = h("div", { class: "trouble" });
// A screen lives on while another shows, so that a reply goes on streaming.
const made = new Map();
let current = null;
/** 200 once the page is let in, or else the status of the refusal. */
let admission = null;

function route() {
  const [, wanted, argument] = /^#\/([^/]*)\/?(.*)/.exec(location.hash) ?? [];
  const name = Object.hasOwn(SCREENS, wanted) ? wanted : "overview";
  bar.select(name);
  document.title = `${SCREENS[name].title} · toolwire`;
  if (admission !== 200) return;
  if (!made.has(name)) made.set(name, SCREENS[name].make());
  const screen = made.get(name);
  if (screen !== current) {
    current?.hide?.();
    fill(main, screen.element);
  }
  current = screen;
  screen.show?.(argument);
}

function followServer() {
  const { refusal } = server;
  update(trouble, isLost() && notice("bad", "The server does not answer. The page keeps trying."));
  if (isLost() || admission === (refusal?.status ?? 200)) return;
  admission = refusal?.status ?? 200;
  if (refusal) {
    current?.hide?.();
    current = null;
    for (const above of document.querySelectorAll("dialog, .toast")) above.remove();
    const closed = () => h("div", { class: "centered" }, notice("bad", refusal.sentence));
    fill(main, refusal.status === 401 ? keyForm() : closed());
    main.querySelector("input")?.focus();
  }
  route();
}

/** The page itself does not scroll, so these keys need the focus in a part that does. */
function lendFocus({ key, target, defaultPrevented }) {
  const isOutside = target === document.body || target.matches(".bar a");
  if (defaultPrevented || !isOutside || !SCROLL_KEYS.includes(key)) return;
  const parts = [...main.querySelectorAll(".scroller")];
  const part = parts.findLast((each) => each.scrollHeight > each.clientHeight);
  part?.setAttribute("tabindex", -1);
  part?.focus();
}

document.body.append(bar.element, trouble, main);
addEventListener("hashchange", route);
addEventListener("keydown", lendFocus);
server.addEventListener("change", followServer);
route();
watchServer();
