// The card with a set-up to copy for each client.

import { ROOT } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { server } from "../lib/server.js";
import { card, code, copyButton, select } from "../lib/widgets.js";
import { setups } from "./setups.js";

const CHOICE = "toolwire.client";

export function clientsCard() {
  const all = setups({
    root: ROOT.slice(0, -1),
    key: server.status.has_keys ? "YOUR_KEY" : "dummy",
    model: server.model?.names[0] ?? "local",
    context: server.model?.max_model_len ?? 65536,
  });
  const last = localStorage.getItem(CHOICE);
  const names = Object.keys(all);
  const value = names.includes(last) ? last : names[0];
  const choice = select(
    names.map((name) => [name, name]),
    { "aria-label": "Client", value, onchange: draw },
  );
  const shown = h("div", { class: "stack" });

  function draw() {
    const { text, note } = all[choice.value];
    localStorage.setItem(CHOICE, choice.value);
    fill(shown, code(text), note && h("p", { class: "muted small" }, note));
  }

  draw();
  const controls = h(
    "div",
    { class: "row" },
    choice,
    copyButton(() => all[choice.value].text),
  );
  return card("Connect a client", controls, shown);
}
