// The raw output, beside what the parser made of it.

import { callView } from "../lib/calls.js";
import { h } from "../lib/dom.js";
import { writeJson } from "../lib/json.js";
import { badge, card, code, notice } from "../lib/widgets.js";
import { tokensView } from "./tokens.js";

const FINISHES = {
  stop: ["plain", "Ended by itself"],
  tool_calls: ["plain", "Ended with calls"],
  length: ["warn", "Token limit reached"],
};

export const outputCards = ({ choices, called_tools: tools }) =>
  choices.map((choice, at) =>
    outputCard(choices.length > 1 ? `Output ${at + 1}` : "Output", choice, tools),
  );

export function outputCard(title, choice, tools, ...above) {
  const finish = choice.stop_string
    ? ["plain", `Stopped at ${JSON.stringify(choice.stop_string)}`]
    : FINISHES[choice.finish];
  const raw = choice.text ? tokensView(choice.pieces) : h("p", { class: "muted" }, "Nothing.");
  const columns = [
    column("What the model wrote", raw),
    column("What was made of it", parsed(choice, tools)),
  ];
  const last = h("div", { class: "columns" }, columns);
  return card(title, finish && badge(...finish), above, choice.rewrites.map(rewriteView), last);
}

function rewriteView({ text, reason }) {
  const givenUp = h("details", null, h("summary", null, "What was given up"), code(text));
  return notice("warn", h("strong", null, "Written again"), `, because ${reason}.`, givenUp);
}

export const column = (title, ...children) =>
  h("div", { class: "column" }, h("h3", null, title), children);

function parsed({ reasoning, content, calls }, tools) {
  if (!reasoning && !content && !calls.length) return h("p", { class: "muted" }, "Nothing.");
  const definition = ({ name }) => {
    const tool = tools.find((each) => each.name === name);
    return (
      tool &&
      h(
        "details",
        null,
        h("summary", null, "The tool as it was declared"),
        code(writeJson(tool, "  ")),
      )
    );
  };
  return [
    reasoning &&
      h(
        "details",
        { class: "reasoning" },
        h("summary", null, "Reasoning"),
        h("div", { class: "text" }, reasoning),
      ),
    content && h("div", { class: "text said", tabindex: 0 }, content),
    calls.map((call) => callView(call, definition(call))),
  ];
}
