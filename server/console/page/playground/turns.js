// One message of the chat. A pasted request may hold anything, so no shape is taken for granted.

import { callView } from "../lib/calls.js";
import { fill, h } from "../lib/dom.js";
import { aFile, capital, counted, duration, number } from "../lib/format.js";
import { writeJson } from "../lib/json.js";
import { server } from "../lib/server.js";
import { badge, button, notice } from "../lib/widgets.js";
import { chat, isPrefill } from "./chat.js";
import { onEnter } from "./composer.js";

const ROLES = { user: "You", assistant: "Model", tool: "Tool result" };

const partsOf = (content) =>
  [content ?? []].flat().map((part) => (typeof part === "string" ? { text: part } : (part ?? {})));
const isText = (part) => typeof part.text === "string";
const asText = (value) => (typeof value === "string" ? value : writeJson(value ?? ""));

export const textOf = ({ content }) =>
  partsOf(content)
    .filter(isText)
    .map((part) => part.text)
    .join("\n");

export function readCall(call) {
  const given = call?.function ?? call?.custom ?? call ?? {};
  return {
    name: asText(given.name ?? ""),
    arguments: asText(given.arguments ?? given.input ?? ""),
  };
}

export function turnView(turn, at, send) {
  const { message } = turn;
  const view = () => ("edit" in turn ? editor(turn, resend, cancel) : contents(turn));
  const body = h("div", { class: "turn-body" }, view());
  const role = asText(message.role);
  const action =
    role === "assistant"
      ? button("Retry", () => send([], at), { look: "quiet" })
      : button("Edit", edit, { look: "quiet" });
  action.disabled = chat.isRunning;

  function edit() {
    turn.edit ??= textOf(message);
    fill(body, view()).querySelector("textarea").focus();
  }

  /** The other results of the same turn stay, since the model waits for all of them. */
  function resend(edited) {
    const later = chat.state.turns.slice(at + 1).map((each) => each.message);
    const end = later.findIndex((each) => each.role !== "tool");
    send([edited, ...(role === "tool" ? later.slice(0, end < 0 ? undefined : end) : [])], at);
  }

  function cancel() {
    if (turn.edit !== textOf(message)) chat.keep("The edit was dropped.");
    delete turn.edit;
    chat.save();
    fill(body, view());
    action.focus();
  }

  const title = Object.hasOwn(ROLES, role) ? ROLES[role] : capital(role);
  const goesOn = isPrefill(turn) && turn === chat.state.turns.at(-1);
  const head = h("header", null, h("h2", null, title), action);
  return h(
    "article",
    { class: "turn", "data-role": role, "aria-label": title },
    head,
    body,
    turn.id && outcome(turn),
    goesOn && h("footer", null, "The model goes on from the end of this message."),
  );
}

/** A reply that still streams. Its texts only grow, so that a selection in them lasts. */
export function liveView(turn) {
  const [reasoning, text] = [document.createTextNode(""), document.createTextNode("")];
  const thinking = reasoningView(reasoning, true);
  const said = h("div", { class: "text" }, text);
  const calls = h("div", { class: "turn-body" });

  function grow() {
    reasoning.appendData((turn.message.reasoning ?? "").slice(reasoning.length));
    text.appendData(turn.message.content.slice(text.length));
    thinking.hidden = !reasoning.length;
    said.hidden = !text.length;
    fill(
      calls,
      (turn.verdicts ?? []).map((call) => callView(call)),
    );
  }

  grow();
  const body = h(
    "div",
    { class: "turn-body" },
    thinking,
    said,
    calls,
    h("span", { class: "pulse" }),
  );
  const head = h("header", null, h("h2", null, ROLES.assistant));
  return {
    element: h(
      "article",
      { class: "turn", "aria-label": ROLES.assistant, "aria-busy": "true" },
      head,
      body,
    ),
    grow,
  };
}

function reasoningView(text, open) {
  return h(
    "details",
    { class: "reasoning", open },
    h("summary", null, "Reasoning"),
    h("div", { class: "text" }, text),
  );
}

function contents({ message, verdicts, error, changes = [] }) {
  const reasoning = message.reasoning ?? message.reasoning_content;
  const calls =
    verdicts ?? [message.tool_calls ?? message.function_call ?? []].flat().map(readCall);
  return [
    reasoning && reasoningView(asText(reasoning), !message.content && !calls.length),
    partsOf(message.content).map(partView),
    calls.map((call) => callView(call.verdict === "valid" ? { ...call, reason: null } : call)),
    error && notice("bad", error),
    changes.map((change) => h("p", { class: "muted small" }, change)),
  ];
}

function partView(part) {
  if (isText(part)) return part.text && h("div", { class: "text" }, part.text);
  const url = asText(part.image_url?.url ?? part.image_url ?? "");
  if (/^data:(image\/|;)/.test(url)) return h("img", { src: url, alt: "An attached image" });
  const { filename, file_data, file_url } = part.file ?? part;
  const source = asText(file_data ?? file_url ?? (url.startsWith("data:") ? url : ""));
  if (/^https?:/.test(source)) return badge("plain", `File at ${source.slice(0, 200)}`);
  if (source) return badge("plain", aFile(asText(filename), source));
  return badge("plain", url ? `Image at ${url.slice(0, 200)}` : asText(part.type));
}

function outcome({ id, model, usage, seconds, finish, isStopped, isMiss, isExplained }) {
  const cached = usage?.cached_tokens ? `, ${number(usage.cached_tokens)} cached` : "";
  return h(
    "footer",
    null,
    model && server.models.length > 1 && badge("plain", model),
    isStopped && badge("warn", "Stopped"),
    finish === "length" && badge("warn", "Token limit reached"),
    isMiss && badge("warn", "Cache miss"),
    usage &&
      h(
        "span",
        null,
        `${counted(usage.prompt_tokens, "token")} in${cached} · ${number(usage.completion_tokens)} out · ${duration(seconds)}`,
      ),
    (isExplained || isStopped) && h("a", { href: `#/requests/${id}` }, "Explain"),
  );
}

function editor(turn, resend, cancel) {
  const { message } = turn;
  const others = partsOf(message.content).filter((part) => !isText(part));
  const input = h("textarea", {
    rows: 3,
    "aria-label": "Edit the message",
    value: turn.edit,
    oninput: () => {
      turn.edit = input.value;
      chat.save();
    },
    onkeydown: onEnter(save),
  });
  input.addEventListener("keydown", (event) => event.key === "Escape" && cancel());

  function save() {
    const text = input.value;
    resend({ ...message, content: others.length ? [...others, { type: "text", text }] : text });
  }

  const warning = h("span", { class: "muted small hint" }, "What follows this message is dropped.");
  return [
    input,
    h(
      "div",
      { class: "row" },
      warning,
      button("Cancel", cancel),
      button("Resend", save, { look: "primary" }),
    ),
  ];
}
