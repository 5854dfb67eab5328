// Take in what the user pastes, or a recorded request: tool definitions, or a body in any dialect.

import { exactJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { jsonEditor } from "../lib/editor.js";
import { DIALECTS, isPooling } from "../lib/format.js";
import { isObject, readJson, writeJson } from "../lib/json.js";
import { modelCalled, server } from "../lib/server.js";
import { button, openDialog } from "../lib/widgets.js";
import { REPORT_FORMAT, REPORT_VERSION } from "../requests/report.js";
import { chat } from "./chat.js";
import { chatTools } from "./tools.js";

const OF_REQUESTS = ["messages", "input", "prompt", "instructions", "previous_response_id"];
const HINT =
  "Tools in the form of OpenAI, Anthropic or MCP; a request's body in any dialect; or a saved bug report.";

/** The server reads the body, so that it means here what it means there. */
async function openRequest(body, dialect, { model, remark, lost = [] } = {}) {
  const path = `console/as-chat${dialect ? `?dialect=${dialect}` : ""}`;
  const read = await exactJson(path, { body: writeJson(body) });
  // The playground decides how the reply comes: streamed, as one choice, with calls in today's form.
  const {
    messages,
    stream,
    stream_options,
    n,
    functions,
    function_call,
    max_completion_tokens,
    continue_final_message,
    add_generation_prompt,
    ...options
  } = read.request ?? body;
  if (!Array.isArray(messages) || !messages.every(isObject))
    throw Object.assign(new Error("messages must be a list of objects."), { path: ["messages"] });
  if (functions) options.tools = [options.tools ?? [], chatTools({ tools: functions })].flat();
  if (function_call)
    options.tool_choice = function_call.name
      ? { type: "function", function: function_call }
      : function_call;
  if (max_completion_tokens) options.max_tokens = max_completion_tokens;
  const turns = messages.map((message) => ({ message }));
  if (turns.length) turns.at(-1).ending = { continue_final_message, add_generation_prompt };
  const { role, content, ...more } = messages[0] ?? {};
  const fitsTheBox = role === "system" && typeof content === "string" && !Object.keys(more).length;
  const system = fitsTheBox && content && turns.length > 1 ? turns.shift().message.content : "";
  if (!options.model && modelCalled(model)) options.model = model;
  const isElsewhere = model && !modelCalled(model) && server.models.length;
  const leftOut = [...lost, ...read.left_out, ...(n && n !== 1 ? ["n"] : [])];
  const remarks = [
    remark,
    read.dialect !== "chat" && rewritten(read.dialect),
    read.dialect === "completions" && "Its prompt is now a message, and gets the template.",
    isElsewhere && `It was served by ${model}, which is not among the models here.`,
    leftOut.length && `Left out: ${leftOut.join(", ")}.`,
  ];
  chat.replace(
    { system, options, turns, remark: remarks.filter(Boolean).join(" ") },
    "The request replaced your chat.",
  );
  location.hash = "#/playground";
}

const rewritten = (dialect) =>
  `This ${DIALECTS[dialect]} request was rewritten for Chat Completions.`;

const NO_CHAT = "The playground only chats, so it opens no request for embeddings or scores.";
const FIRST_ROUND =
  "It is the first round, as the model got it. Here you play the server's tools too, and the server fits nothing into the context.";

/** One that cannot be read opens as text, to be mended. A report of version 1 has no steps. */
export async function openRecord(given) {
  const { record, dialect, model, body, body_text: text, as_chat: whole, steps } = given;
  if (isPooling(dialect)) throw new Error(NO_CHAT);
  await chat.loaded;
  if (whole) {
    const remark = `${rewritten(dialect)}${steps?.length ? ` ${FIRST_ROUND}` : ""}`;
    return openRequest(whole, "chat", { model, remark, lost: given.not_in_chat });
  }
  const take = (request) => openRequest(request, dialect, { model });
  const mend = () => {
    const title = `Mend this ${DIALECTS[dialect]} request`;
    openJsonDialog(title, record, text ?? writeJson(body, "  "), take).load();
  };
  return body ? take(body).catch(mend) : mend();
}

function takeIn(given) {
  if (given?.format === REPORT_FORMAT) {
    if (given.version > REPORT_VERSION) throw new Error("A newer toolwire wrote this bug report.");
    if (isObject(given.request)) return openRecord(given.request);
    throw new Error("This bug report holds no request.");
  }
  if (isObject(given) && OF_REQUESTS.some((name) => name in given)) return openRequest(given);
  const { options, boxes } = chat.state;
  const { tools: typed, ...otherBoxes } = boxes;
  chat.replace(
    { ...chat.state, options: { ...options, tools: chatTools(given) }, boxes: otherBoxes },
    (options.tools || typed) && "These tools replaced yours.",
  );
}

export const openPasteDialog = () =>
  openJsonDialog("Paste tools or a request", "paste", "", takeIn, HINT);

/** What is typed is kept under `name` until `take` has taken it. */
function openJsonDialog(title, name, text, take, hint) {
  const { pastes } = chat.state;
  const editor = jsonEditor("JSON", { rows: 14, autofocus: true, value: pastes[name] ?? text });
  editor.input.addEventListener("input", () => {
    pastes[name] = editor.input.value;
    chat.save();
    editor.remark("bad", []);
  });

  async function load() {
    editor.input.readOnly = loading.disabled = true;
    try {
      await take(readJson(editor.input.value));
      delete pastes[name];
      chat.save();
      dialog.close();
    } catch (error) {
      const { sentence, message, offset, path, param } = error;
      const place = { offset, path: path ?? param?.match(/[^.[\]]+/g) };
      editor.input.readOnly = loading.disabled = false;
      editor.remark("bad", [{ message: sentence ?? message, ...place }]);
      editor.goToRemark();
    }
  }

  const loading = button("Load", load, { look: "primary" });
  const about = h("span", { class: "muted small hint" }, hint);
  const dialog = openDialog(title, editor.element, h("div", { class: "row" }, about, loading));
  return { load };
}
