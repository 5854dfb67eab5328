// The bar at the top: the screens, the server's state, the theme and the key.

import { h, setText } from "../lib/dom.js";
import { counted, STATES } from "../lib/format.js";
import { server } from "../lib/server.js";
import { button, iconButton } from "../lib/widgets.js";
import { forgetKey } from "./key.js";

const THEME = "toolwire.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function topBar(screens) {
  const links = Object.entries(screens).map(([name, { title }]) =>
    h("a", { href: `#/${name}` }, title),
  );
  const logo = h("img", { src: "console/page/icon.svg", alt: "", width: 22, height: 22 });
  const model = h("span", { class: "bar-model" });
  const state = h("span", { role: "status" });
  const leaving = button("Forget key", forgetKey, { look: "quiet", hidden: true });

  server.addEventListener("change", () => {
    const { refusal, status } = server;
    const refused = refusal?.status ? ["plain", "Locked"] : ["bad", "Offline"];
    const [tone, text] = refusal ? refused : standing(status);
    state.className = `state ${tone}`;
    setText(state, text);
    const models = refusal?.status ? [] : server.models;
    setText(
      model,
      models.length > 1 ? counted(models.length, "model") : (models[0]?.names[0] ?? ""),
    );
    leaving.hidden = Boolean(refusal?.status) || !status?.has_keys;
  });
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";

  const element = h(
    "header",
    { class: "bar" },
    h("span", { class: "brand" }, logo, "toolwire"),
    h("nav", { "aria-label": "Screens" }, links),
    h(
      "div",
      { class: "bar-end" },
      model,
      state,
      leaving,
      iconButton("theme", "Switch between light and dark", switchTheme),
    ),
  );
  function select(name) {
    for (const link of links) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  return { element, select };
}

function standing({ is_stopping, models }) {
  const states = new Set(models.map(({ state }) => state));
  const ready = models.filter(({ state }) => state === "ready").length;
  if (is_stopping) return ["warn", "Stopping"];
  if (states.size > 1) return [ready ? "warn" : "bad", `${ready} of ${models.length} ready`];
  return STATES[[...states][0]] ?? ["plain", "No model"];
}

/** A choice that agrees with the system's is not kept, so the page follows the system again. */
function switchTheme() {
  const { dataset } = document.documentElement;
  const system = systemIsDark.matches ? "dark" : "light";
  const next = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = next === system ? "" : next;
  localStorage.setItem(THEME, dataset.theme);
}
