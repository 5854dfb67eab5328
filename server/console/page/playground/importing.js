// Take in what the user pastes, or a recorded request: tool definitions, or a body in any dialect.

import { json } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { DIALECTS, isObject } from "../lib/format.js";
import { button, field, notice, openDialog } from "../lib/widgets.js";
import { chat, emptyState } from "./chat.js";
import { REPORT_FORMAT } from "../requests/report.js";

const OF_REQUESTS = ["messages", "input", "prompt", "instructions", "previous_response_id"];

export function parsed(text) {
  try {
    return JSON.parse(text.trim());
  } catch (error) {
    throw new Error(`This is not valid JSON: ${error.message}`);
  }
}

/** Takes tools as any of the dialects or MCP lists them, one or several. */
export function chatTools(given) {
  const listed = given?.result?.tools ?? given?.tools ?? given;
  return [listed].flat().map((tool, at) => {
    if (!isObject(tool)) throw new Error(`Tool ${at + 1} is not a JSON object.`);
    if (tool.function || tool.custom) return tool;
    const { type, name, description, strict, format } = tool;
    const parameters = tool.parameters ?? tool.input_schema ?? tool.inputSchema;
    if (type && type !== "function" && type !== "custom") return tool;
    if (typeof name !== "string") throw new Error(`Tool ${at + 1} has no name.`);
    if (type === "custom" && !parameters) {
      const grammar = format?.type === "grammar" ? { type: "grammar", grammar: format } : undefined;
      return { type, custom: { name, description, format: grammar } };
    }
    return JSON.parse(
      JSON.stringify({ type: "function", function: { name, description, parameters, strict } }),
    );
  });
}

/** The server reads the body, so that it means here what it means there. */
export async function openRequest(body, dialect) {
  const path = `console/as-chat${dialect ? `?dialect=${dialect}` : ""}`;
  const read = await json(path, { body: JSON.stringify(body) });
  // The playground decides how the reply comes: streamed, as one choice, with calls in today's form.
  const {
    messages,
    stream,
    stream_options,
    n,
    functions,
    function_call,
    max_completion_tokens,
    ...options
  } = read.request;
  if (!Array.isArray(messages) || !messages.every(isObject))
    throw new Error("messages must be a list of objects.");
  if (functions) options.tools = chatTools(functions);
  if (function_call)
    options.tool_choice = function_call.name
      ? { type: "function", function: function_call }
      : function_call;
  if (max_completion_tokens) options.max_tokens = max_completion_tokens;
  const [first] = messages;
  const system =
    first?.role === "system" && typeof first.content === "string" ? messages.shift().content : "";
  const remarks = [
    read.dialect !== "chat" &&
      `This ${DIALECTS[read.dialect]} request was rewritten for Chat Completions.`,
    read.dialect === "completions" && "Its prompt is now a message, and gets the template.",
    read.left_out.length && `Left out: ${read.left_out.join(", ")}.`,
  ];
  await chat.loaded;
  const turns = messages.map((message) => ({ message }));
  const remark = remarks.filter(Boolean).join(" ");
  chat.replace(
    { ...emptyState(), system, options, turns, remark },
    "The request replaced your chat.",
  );
}

async function takeIn(text) {
  const given = parsed(text);
  if (given?.format === REPORT_FORMAT)
    return openRequest(given.request.body, given.request.dialect);
  if (isObject(given) && OF_REQUESTS.some((name) => name in given)) return openRequest(given);
  chat.replace({ ...chat.state, options: { ...chat.state.options, tools: chatTools(given) } });
}

export function openPasteDialog() {
  const input = h("textarea", { class: "mono", rows: 12, spellcheck: "false", autofocus: true });
  const hint =
    "Tools in the form of OpenAI, Anthropic or MCP; a request's body in any dialect; or a saved bug report.";
  const refusal = h("div");

  async function load() {
    try {
      await takeIn(input.value);
      dialog.close();
    } catch (error) {
      refusal.replaceChildren(notice("bad", error.sentence ?? error.message));
    }
  }

  const dialog = openDialog(
    "Paste tools or a request",
    field("JSON", input, h("p", { class: "muted small" }, hint)),
    refusal,
    h("div", { class: "row end" }, button("Load", load, { look: "primary" })),
  );
}
