// The panel beside the chat: the system message, the tools and the request's options.

import { fill, h, update } from "../lib/dom.js";
import { jsonEditor } from "../lib/editor.js";
import { STATES } from "../lib/format.js";
import { isObject, numeral, readJson, writeJson } from "../lib/json.js";
import { chatModels, namesOf, server } from "../lib/server.js";
import { badge, field, select } from "../lib/widgets.js";
import { chat } from "./chat.js";
import { chatTools, NO_MCP, slipsIn } from "./tools.js";

const ENDINGS = ["continue_final_message", "add_generation_prompt"];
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
  const model = modelField();
  const draw = () => fill(element, model, fields());
  chat.addEventListener("replaced", draw);
  draw();
  return element;
}

/** It follows the models' states. A pasted request may bring a name that is not listed. */
function modelField() {
  const input = select([], { onchange: () => setOption("model", input.value) });
  const element = field("Model", input);
  function draw() {
    const names = [...new Set([...chatModels().flatMap(namesOf), chat.model ?? []].flat())];
    const option = (name) => {
      const { state } = server.status.models.find((each) => namesOf(each).includes(name)) ?? {};
      const remark = state && state !== "ready" && ` (${STATES[state][1].toLowerCase()})`;
      return h("option", { value: name }, String(name), remark);
    };
    update(input, names.map(option));
    if (input.value !== chat.model) input.value = chat.model;
    element.hidden = names.length < 2;
  }
  chat.addEventListener("replaced", draw);
  server.addEventListener("change", draw);
  draw();
  return element;
}

function fields() {
  const { state } = chat;
  const system = h("textarea", { rows: 3, placeholder: "None", value: state.system });
  system.addEventListener("input", () => {
    state.system = system.value;
    chat.save();
  });
  const own = ["tools", "model", "temperature", "max_tokens", ...Object.keys(CHOICES)];
  return [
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
    value: numeral(chat.state.options[name]) ?? chat.state.options[name] ?? "",
    oninput,
  });
}

function toolsField() {
  const names = h("p", { class: "chips" });
  function take(given = []) {
    const tools = chatTools(given);
    if (tools.length) chat.state.options.tools = tools;
    else delete chat.state.options.tools;
    const nameOf = (tool) => String((tool.function ?? tool.custom)?.name ?? tool.type);
    const badges = tools.map((tool) => badge("accent", nameOf(tool)));
    fill(names, badges);
    return [...slipsIn(given)];
  }
  const properties = { rows: 12, placeholder: '[{"name": "…", "parameters": {…}}]' };
  const element = jsonField("Tools", "tools", chat.state.options.tools, properties, take);
  element.append(names);
  return element;
}

function otherFields(own) {
  const { options } = chat.state;
  const others = () => Object.entries(options).filter(([name]) => !own.includes(name));
  function take(given = {}) {
    if (!isObject(given)) throw new Error("This must be a JSON object.");
    if ("mcp_servers" in given) throw Object.assign(new Error(NO_MCP), { path: ["mcp_servers"] });
    const taken = [...own, "messages", "stream", ...ENDINGS].find((name) => name in given);
    const cause = ENDINGS.includes(taken)
      ? "holds for one request only, so paste that request"
      : "is set elsewhere on this screen";
    if (taken) throw Object.assign(new Error(`${taken} ${cause}.`), { path: [taken] });
    for (const [name] of others()) delete options[name];
    Object.assign(options, given);
    return [];
  }
  const value = others().length ? Object.fromEntries(others()) : undefined;
  return jsonField("Other fields", "others", value, { rows: 3, placeholder: '{"seed": 1}' }, take);
}

/** `take` returns warnings. While it refuses the text, the field is invalid and nothing is sent. */
function jsonField(label, name, value, properties, take) {
  const { boxes } = chat.state;
  const text = boxes[name] ?? (value == null ? "" : writeJson(value, "  "));
  const { element, input, remark, goToRemark } = jsonEditor(label, { ...properties, value: text });

  function read() {
    try {
      remark("warn", take(input.value.trim() ? readJson(input.value) : undefined));
      input.setCustomValidity("");
    } catch (error) {
      remark("bad", [error]);
      input.setCustomValidity(error.message);
    }
  }

  input.addEventListener("input", ({ inputType }) => {
    boxes[name] = input.value;
    read();
    chat.save();
    // While the user types, the text is often broken, and the caret must stay.
    if (inputType === "insertFromPaste" && !input.validity.valid) goToRemark();
  });
  input.addEventListener("invalid", (event) => {
    event.preventDefault();
    goToRemark();
  });
  read();
  return element;
}
