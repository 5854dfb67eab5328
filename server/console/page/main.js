// Put the page together, and show the screen that the address names.

import { fill, h } from "./lib/dom.js";
import { server, watchServer } from "./lib/server.js";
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
const bar = topBar(SCREENS);
const main = h("main");
const trouble = h("div", { class: "trouble" });
// A screen lives on while another shows, so that a reply goes on streaming.
const made = new Map();
let current = null;
let wasAdmitted = null;

function route() {
  const [, wanted, argument] = /^#\/([^/]*)\/?(.*)/.exec(location.hash) ?? [];
  const name = Object.hasOwn(SCREENS, wanted) ? wanted : "overview";
  bar.select(name);
  document.title = `${SCREENS[name].title} · toolwire`;
  if (!wasAdmitted) return;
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
  const { refusal, status } = server;
  const isLost = refusal && !refusal.status;
  fill(trouble, isLost && notice("bad", "The server does not answer. The page keeps trying."));
  if (isLost) return;
  const isAdmitted = Boolean(status && !refusal);
  if (isAdmitted === wasAdmitted) return;
  wasAdmitted = isAdmitted;
  if (!isAdmitted) {
    current?.hide?.();
    current = null;
    const closed = () => h("div", { class: "centered" }, notice("bad", refusal.sentence));
    fill(main, refusal.status === 401 ? keyForm() : closed());
    main.querySelector("input")?.focus();
  }
  route();
}

document.body.append(bar.element, trouble, main);
addEventListener("hashchange", route);
server.addEventListener("change", followServer);
route();
watchServer();
