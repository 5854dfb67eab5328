// Ask for the API key.

import { setApiKey } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { askServer, server } from "../lib/server.js";
import { field, notice } from "../lib/widgets.js";
import { forgetChats } from "../playground/storage.js";

export function keyForm() {
  const input = h("input", { type: "password", autocomplete: "off", required: true });
  const refusal = h("div");

  async function onsubmit(event) {
    event.preventDefault();
    setApiKey(input.value.trim());
    await askServer();
    if (!server.refusal) return;
    setApiKey("");
    fill(refusal, notice("bad", server.refusal.sentence));
    input.select();
  }

  const form = h(
    "form",
    { class: "card stack", onsubmit },
    h("h1", null, "This server needs a key"),
    h(
      "p",
      { class: "muted" },
      "Give one of its API keys. You will see that key's requests. Only this tab keeps it.",
    ),
    field("API key", input),
    refusal,
    h("button", { class: "button primary" }, "Open the console"),
  );
  return h("div", { class: "centered" }, form);
}

/** Whoever comes next should find nothing of this key's, on the page or behind it. */
export async function forgetKey() {
  sessionStorage.clear();
  await forgetChats().finally(() => location.reload());
}
