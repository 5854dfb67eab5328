// The card with a set-up to copy for each client.

import { ROOT } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { server } from "../lib/server.js";
import { card, code, copyButton, notice, select } from "../lib/widgets.js";
import { setups } from "./setups.js";

const CHOICE = "toolwire.client";

const TITLE = "Connect a client";

export function clientsCard() {
  const { model, status } = server;
  if (!model) {
    const wait = ". The set-ups need the model's name and context, and show once it is ready.";
    return card(TITLE, null, h("p", null, "The base URL is ", h("code", null, `${ROOT}v1`), wait));
  }
  const all = setups({
    root: ROOT.slice(0, -1),
    key: status.has_keys ? "YOUR_KEY" : "dummy",
    model: model.names[0],
    context: model.max_model_len,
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
  const advice = ["Replace ", h("code", null, "YOUR_KEY"), " with your API key."];
  const controls = h(
    "div",
    { class: "row" },
    choice,
    copyButton(() => all[choice.value].text),
  );
  return card(TITLE, controls, status.has_keys && notice("plain", advice), shown);
}
