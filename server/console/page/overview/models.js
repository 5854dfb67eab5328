// Each model with its state: how far it has loaded, or what is wrong with it.

import { h, update } from "../lib/dom.js";
import { capital, STATES } from "../lib/format.js";
import { isLost, server } from "../lib/server.js";
import { badge, card, notice } from "../lib/widgets.js";

const ABILITIES = { generate: "Chat", embed: "Embeddings", rerank: "Reranking" };
/** A lone model has its name only once its files have been read. */
export const UNNAMED = "The model";

export function modelsCard() {
  const element = h("div");
  const draw = () => update(element, !server.refusal?.status && view(server.status));
  server.addEventListener("change", draw);
  draw();
  return element;
}

/** The heading and the bar say all there is to say of a lone model that is ready. */
function view({ models, is_stopping }) {
  if (is_stopping && !isLost()) return notice("warn", "The server is shutting down.");
  if (!models.length) return notice("warn", "This key may use none of this server's models.");
  if (models.length === 1 && models[0].state === "ready") return null;
  const stale = isLost() && badge("plain", "As last heard. The server's log may say more");
  return card("Models", stale, h("ul", { class: "models" }, models.map(row)));
}

function row({ names, can, state, detail, done_bytes: done, total_bytes: total }) {
  // `update` removes no attribute, but replaces an element whose class differs.
  const share = total ? { class: "known", value: done / total } : {};
  return h(
    "li",
    { "aria-label": names[0] },
    h("strong", null, names.join(", ") || UNNAMED),
    h("span", { class: "muted" }, can?.map((ability) => ABILITIES[ability]).join(", ")),
    badge(...STATES[state]),
    detail && h("p", null, capital(detail)),
    state === "loading" && !isLost() && h("progress", { "aria-label": "Load progress", ...share }),
  );
}
