// The overview: the model, how it is doing, and how to reach it.

import { fill, h, setText } from "../lib/dom.js";
import { capital, number } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { askModel, isLost, server } from "../lib/server.js";
import { badge, card, code, facts, notice } from "../lib/widgets.js";
import { kvCacheCard } from "./cache.js";
import { clientsCard } from "./clients.js";
import { figureTiles } from "./figures.js";

const METHODS = {
  given: ["plain", "Given"],
  response_template: ["good", "From the checkpoint"],
  "built-in": ["good", "Recognised"],
  inferred: ["good", "Learnt from the template"],
  guess: ["warn", "A guess"],
};
const HEADINGS = {
  loading: "The model is loading",
  stopping: "The server is shutting down",
  failed: "The model has failed",
  unavailable: "The model is not available",
  ready: "The model is ready",
};

export function overviewScreen() {
  const [heading, chips] = [h("h1"), h("div")];
  const head = h("div", { class: "overview-head" }, heading, chips);
  const detail = h("p", { role: "status" });
  const progress = h("progress", { "aria-label": "Load progress" });
  const waiting = h("section", { class: "card stack" }, detail, progress);
  const cards = h("div", { class: "overview-cards" });

  function drawState() {
    const { state, detail: text, done_bytes: done, total_bytes: total } = server.status;
    const name = server.model?.names[0] ?? HEADINGS[state];
    setText(heading, isLost() ? "The server does not answer" : name);
    waiting.hidden = state === "ready";
    progress.hidden = state !== "loading" || isLost();
    const last = `Its last word was "${text}". Its log may say more.`;
    setText(detail, isLost() ? last : capital(text ?? ""));
    if (total) progress.value = done / total;
    else progress.removeAttribute("value");
  }

  function drawModel() {
    const { model } = server;
    fill(chips, model && traits(model));
    const left = h("div", { class: "stack" }, model?.format && formatCard(model), clientsCard());
    fill(cards, left, model?.format && templateCard(model));
  }

  server.addEventListener("change", drawState);
  server.addEventListener("model", drawModel);
  drawState();
  drawModel();
  const live = [figureTiles(), kvCacheCard()];
  const page = h("div", { class: "overview stack" }, head, waiting, live, cards);
  return { element: h("div", { class: "scroller" }, page), show: () => server.model && askModel() };
}

function traits(model) {
  const listed = [
    `${model.engine} engine`,
    `${number(model.max_model_len)} tokens of context`,
    model.sees_images ? "Sees images" : "Text only",
    model.reasons && "Reasons",
    model.front_ends > 1 && `${model.front_ends} front ends`,
    ...model.adapters.map((name) => `Adapter ${name}`),
    `toolwire ${model.version}`,
  ];
  return h(
    "p",
    { class: "chips" },
    listed.map((text) => text && badge("plain", text)),
  );
}

function formatCard({ format }) {
  const rows = [
    ["Format", h("code", null, format.name)],
    ["Evidence", `${capital(format.evidence)}.`],
    ["Notes", format.notes.length && format.notes.map((note) => h("p", null, note))],
    ["A call", code(format.sample)],
  ];
  const advice = [
    "If calls come back as text, start the server with ",
    h("code", null, "--format"),
    ".",
  ];
  const doubt = format.method === "guess" && notice("warn", advice);
  return card("Tool format", badge(...METHODS[format.method]), facts(rows), doubt);
}

function templateCard({ template, abilities }) {
  const title = "What the template can do";
  if (!template) {
    const flag = h("code", null, "--chat-template");
    return card(
      title,
      null,
      notice("warn", "This model has no chat template. Give it one with ", flag, "."),
    );
  }
  const rows = abilities.map(({ feature, works, remedy }) =>
    h(
      "li",
      { class: works ? "good" : "warn" },
      h(
        "span",
        { role: "img", "aria-label": works ? "Yes" : "No" },
        icon(works ? "check" : "dash"),
      ),
      h("span", null, capital(feature), !works && h("small", null, `${capital(remedy)}.`)),
    ),
  );
  const origin = h("p", { class: "muted small" }, `Prompts come from ${template}.`);
  return card(title, null, h("ul", { class: "abilities" }, rows), origin);
}
