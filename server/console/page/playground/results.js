// The form in which the user plays the tools.

import { h } from "../lib/dom.js";
import { button, field } from "../lib/widgets.js";
import { chat } from "./chat.js";
import { onEnter } from "./composer.js";
import { readCall } from "./turns.js";

export function resultsForm(calls, send) {
  const turn = chat.callingTurn;
  const inputs = calls.map((_, at) =>
    h("textarea", {
      class: "mono",
      rows: 2,
      placeholder: "What the tool returns",
      value: turn.results?.[at] ?? "",
      oninput: keepTyped,
      onkeydown: onEnter(() => goOn(at)),
    }),
  );
  const names = calls.map((call) => readCall(call).name);
  const samples = names.map(
    (name) => Object.hasOwn(chat.state.samples, name) && chat.state.samples[name],
  );

  function keepTyped() {
    turn.results = inputs.some(({ value }) => value) && inputs.map(({ value }) => value);
    chat.save();
  }

  function submit() {
    send(
      calls.map((call, at) => ({
        role: "tool",
        tool_call_id: call?.id,
        content: inputs[at].value,
      })),
    );
  }

  function goOn(at) {
    if (inputs[at + 1]) inputs[at + 1].focus();
    else submit();
  }

  function useSamples() {
    inputs.forEach((input, at) => (input.value ||= samples[at] || ""));
    keepTyped();
    inputs.at(-1).focus();
  }

  const label = (at) => `Result of ${names[at]}${calls.length > 1 ? ` (call ${at + 1})` : ""}`;
  const actions = h(
    "div",
    { class: "row end" },
    samples.some(Boolean) && button("Use a sample", useSamples),
    button(calls.length > 1 ? "Send results" : "Send result", submit, { look: "primary" }),
  );
  return h(
    "div",
    { class: "results stack" },
    inputs.map((input, at) => field(label(at), input)),
    actions,
  );
}
