// The card with a set-up to copy for each client.

import { ROOT } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { server } from "../lib/server.js";
import { card, code, copyButton, notice, select } from "../lib/widgets.js";
import { SETUPS } from "./setups.js";

const CHOICE = "toolwire.client";

const TITLE = "Connect a client";

export function clientsCard(name, { can, facts }) {
  const { status } = server;
  if (!facts) {
    const wait = ". The set-ups need the model's name and context, and show once it is ready.";
    return card(TITLE, null, h("p", null, "The base URL is ", h("code", null, `${ROOT}v1`), wait));
  }
  const all = SETUPS[can[0]]({
    root: ROOT.slice(0, -1),
    key: status.has_keys ? "YOUR_KEY" : "dummy",
    model: name,
    context: facts.max_model_len,
  });
  const last = localStorage.getItem(CHOICE);
  const names = Object.keys(all);
  const value = names.includes(last) ? last : names[0];
  const choice = select(
    names.map((name) => [name, name]),
    { "aria-label": "Client", value, onchange: draw },
  );
  choice.addEventListener("change", () => localStorage.setItem(CHOICE, choice.value));
  const shown = h("div", { class: "stack" });

  function draw() {
    const { text, note } = all[choice.value];
    fill(shown, code(text), note && h("p", { class: "muted small" }, note));
  }

  draw();
  const advice = ["Replace ", h("code", null, "YOUR_KEY"), " with your API key."];
  const controls = h(
    "div",
    { class: "row" },
    choice,
    copyButton(() => all[choice.value].text),
  );
  return card(TITLE, controls, status.has_keys && notice("plain", advice), shown);
}
