// The panel beside the chat: the system message, the tools and the request's options.

import { fill, h } from "../lib/dom.js";
import { isObject } from "../lib/format.js";
import { server } from "../lib/server.js";
import { badge, field, select } from "../lib/widgets.js";
import { chat } from "./chat.js";
import { chatTools, parsed } from "./importing.js";

const CHOICES = {
  tool_choice: ["auto", "required", "none"],
  reasoning_effort: ["none", "low", "medium", "high"],
};

export function settingsPanel() {
  const element = h("form", {
    class: "settings stack",
    "aria-label": "Tools and options",
    onsubmit: (e) => e.preventDefault(),
  });
  const draw = () => fill(element, fields());
  chat.addEventListener("replaced", draw);
  server.addEventListener("model", draw);
  draw();
  return element;
}

function fields() {
  const { state } = chat;
  const models = [...(server.model?.names ?? []), ...(server.model?.adapters ?? [])];
  const system = h("textarea", { rows: 3, placeholder: "None", value: state.system });
  system.addEventListener("input", () => {
    state.system = system.value;
    chat.save();
  });
  const hasModels = models.length > 1 || "model" in state.options;
  const own = ["tools", "model", "temperature", "max_tokens", ...Object.keys(CHOICES)];
  return [
    hasModels && field("Model", choice("model", models)),
    field("System message", system),
    toolsField(),
    h(
      "div",
      { class: "pair" },
      field("Tool choice", choice("tool_choice", CHOICES.tool_choice)),
      field("Reasoning", choice("reasoning_effort", CHOICES.reasoning_effort)),
      field("Temperature", amount("temperature", { min: 0, step: "any" })),
      field("Max tokens", amount("max_tokens", { min: 1, step: 1 })),
    ),
    otherFields(own),
  ];
}

function setOption(name, value) {
  if (value === undefined) delete chat.state.options[name];
  else chat.state.options[name] = value;
  chat.save();
}

/** A pasted request may bring a value that is not among the usual ones. */
function choice(name, usual) {
  const given = chat.state.options[name] ?? undefined;
  const values = [...new Set([undefined, ...usual, given])];
  const label = (value) => (typeof value === "string" ? value : value ? "As pasted" : "Default");
  const onchange = ({ target }) => setOption(name, values[target.value]);
  return select(
    values.map((value, at) => [at, label(value)]),
    { value: values.indexOf(given), onchange },
  );
}

function amount(name, limits) {
  const oninput = ({ target }) =>
    setOption(name, target.value === "" ? undefined : target.valueAsNumber);
  return h("input", {
    type: "number",
    placeholder: "Default",
    ...limits,
    value: chat.state.options[name] ?? "",
    oninput,
  });
}

function toolsField() {
  const names = h("p", { class: "chips" });
  function showNames() {
    const tools = [chat.state.options.tools ?? []].flat();
    fill(
      names,
      tools.map((tool) =>
        badge("accent", String((tool?.function ?? tool?.custom)?.name ?? tool?.type)),
      ),
    );
  }
  showNames();
  const take = (given) => {
    const tools = given === undefined ? [] : chatTools(given);
    setOption("tools", tools.length ? tools : undefined);
    showNames();
  };
  const placeholder = '[{"name": "…", "parameters": {…}}]';
  return jsonField("Tools", chat.state.options.tools, { rows: 12, placeholder }, take, names);
}

function otherFields(own) {
  const { options } = chat.state;
  const others = () => Object.entries(options).filter(([name]) => !own.includes(name));
  const take = (given = {}) => {
    if (!isObject(given)) throw new Error("This must be a JSON object.");
    const taken = [...own, "messages", "stream"].find((name) => name in given);
    if (taken) throw new Error(`${taken} is set elsewhere on this screen.`);
    for (const [name] of others()) delete options[name];
    Object.assign(options, given);
    chat.save();
  };
  const value = others().length ? Object.fromEntries(others()) : undefined;
  return jsonField("Other fields", value, { rows: 3, placeholder: '{"seed": 1}' }, take);
}

/** While `take` refuses its text, the field is invalid, and nothing is sent. */
function jsonField(label, value, properties, take, below) {
  const fault = h("p", { class: "fault small", role: "alert" });
  const text = value === undefined ? "" : JSON.stringify(value, null, 2);
  const input = h("textarea", { class: "mono", spellcheck: "false", ...properties, value: text });
  input.addEventListener("input", () => {
    fault.textContent = "";
    try {
      take(input.value.trim() ? parsed(input.value) : undefined);
    } catch (error) {
      fault.textContent = error.message;
    }
    input.setCustomValidity(fault.textContent);
  });
  return field(label, input, fault, below);
}
