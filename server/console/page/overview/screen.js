// The overview: the models, how they are doing, and how to reach them.

import { fill, h, setText } from "../lib/dom.js";
import { capital, counted, number } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { chatModels, firstReady, isLost, modelCalled, namesOf, server } from "../lib/server.js";
import { badge, card, code, facts, notice, select } from "../lib/widgets.js";
import { kvCacheCards } from "./cache.js";
import { clientsCard } from "./clients.js";
import { figureTiles } from "./figures.js";
import { modelsCard, UNNAMED } from "./models.js";

const METHODS = {
  given: ["plain", "Given"],
  response_template: ["good", "From the checkpoint"],
  "built-in": ["good", "Recognised"],
  inferred: ["good", "Learnt from the template"],
  guess: ["warn", "A guess"],
};

export function overviewScreen() {
  const [heading, about] = [h("h1"), h("div", { class: "overview-about" })];
  const cards = h("div", { class: "overview-cards" });
  let chosen = null;

  function drawHeading() {
    const { models } = server;
    const name = models.length === 1 ? models[0].names[0] : counted(models.length, "model");
    setText(heading, isLost() ? "The server does not answer" : name || UNNAMED);
  }

  function drawModel() {
    const names = server.models.flatMap(namesOf);
    const usual = firstReady(chatModels()) ?? server.models[0];
    const name = names.includes(chosen) ? chosen : usual?.names[0];
    const model = modelCalled(name);
    const choice = select(
      names.map((each) => [each, each]),
      { "aria-label": "Model", value: name, onchange: choose },
    );
    const known = model?.facts;
    fill(about, names.length > 1 && choice, known && traits(model));
    const clients = model && clientsCard(name, model);
    const left = h("div", { class: "stack" }, known?.format && formatCard(known), clients);
    fill(cards, left, known?.format && templateCard(known));
  }

  function choose({ target }) {
    chosen = target.value;
    drawModel();
    about.querySelector("select").focus();
  }

  server.addEventListener("change", drawHeading);
  server.addEventListener("model", drawModel);
  drawHeading();
  drawModel();
  const live = [modelsCard(), figureTiles(), kvCacheCards()];
  const page = h("div", { class: "overview stack" }, heading, live, about, cards);
  return { element: h("div", { class: "scroller" }, page) };
}

function traits({ facts: known, adapters }) {
  const listed = [
    `${known.engine} engine`,
    `${number(known.max_model_len)} tokens of context`,
    known.sees_images ? "Sees images" : "Text only",
    known.reasons && "Reasons",
    known.front_ends > 1 && `${known.front_ends} front ends`,
    ...adapters.map((name) => `Adapter ${name}`),
    `toolwire ${known.version}`,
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
