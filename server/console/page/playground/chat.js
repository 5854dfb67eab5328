// The playground's conversation, and all that changes it. It draws nothing.
//
// `state.options` are the request's fields other than its messages. A turn has the `message` that
// is sent and, if the model wrote it here, its request's `id`, `verdicts`, `usage` and so on.
// What is typed but not sent is in the state too: the `draft`, the JSON `boxes` and `pastes`, and
// a turn's `edit` and `results`.
// Events: "replaced" for a whole new state, "turns", and "grown" while a reply streams.

import { randomName } from "../lib/api.js";
import { chatModels, firstReady } from "../lib/server.js";
import { button, toast } from "../lib/widgets.js";
import { streamReply } from "./reply.js";
import { deleteChats, loadChat, otherChats, saveChat } from "./storage.js";

const SAVE_MILLISECONDS = 400;

export const emptyState = () => ({
  system: "",
  options: {},
  turns: [],
  draft: "",
  images: [],
  samples: {},
  boxes: {},
  pastes: {},
});

export const isBlank = ({ system, options, turns, draft, images, boxes }) =>
  ![system, draft, turns, images, ...Object.values(boxes)].some(({ length }) => length) &&
  Object.keys(options).every((name) => name === "model");

const warnOfLoss = (error) => toast(`A reload would lose this chat: ${error.message}`);

class Chat extends EventTarget {
  state = emptyState();
  #running = null;
  #saving = 0;
  loaded = loadChat()
    .catch(() => null)
    .then((state) => Object.assign(this.state, state));

  get isRunning() {
    return Boolean(this.#running);
  }

  /** The name of the model that gets the next request. */
  get model() {
    return this.state.options.model ?? firstReady(chatModels())?.names[0];
  }

  /** The last turn that is no tool's result. */
  get callingTurn() {
    return this.state.turns.findLast(({ message }) => message.role !== "tool");
  }

  /** The calls that wait for a result. */
  get openCalls() {
    const { turns } = this.state;
    const answers = turns.slice(turns.indexOf(this.callingTurn) + 1);
    const calls = this.callingTurn?.message.tool_calls;
    if (this.isRunning || !Array.isArray(calls) || answers.length >= calls.length) return [];
    const ids = answers.map(({ message }) => message.tool_call_id);
    return calls.filter((call) => !ids.includes(call?.id));
  }

  /** The request that `turns` make. A turn's `ending` holds only while that turn is the last. */
  request(turns = this.state.turns) {
    const { system, options } = this.state;
    const messages = system ? [{ role: "system", content: system }] : [];
    turns.forEach(({ id, message }, at) => {
      if (id && !message.content && !message.tool_calls) return; // It failed before it began.
      const goesOn = id && isPrefill(turns[at - 1]) && messages.at(-1).role === "assistant";
      messages.push(goesOn ? continued(messages.pop(), message) : message);
    });
    return { model: this.model, messages, ...options, ...turns.at(-1)?.ending };
  }

  save() {
    saveChat(this.state).catch(warnOfLoss);
  }

  /** Call this before work is dropped. The chat as it is now goes among the earlier chats. */
  keep(what) {
    if (isBlank(this.state)) return;
    const kept = { name: randomName(), state: structuredClone(this.state) };
    saveChat(kept.state, kept.name).then(otherChats).catch(warnOfLoss);
    const undo = button("Undo", () => this.bringBack(kept));
    if (what) toast(what, undo);
    return kept;
  }

  bringBack(kept) {
    this.replace(kept.state);
    deleteChats([kept]).catch(warnOfLoss);
  }

  replace(state, what) {
    this.keep(what);
    this.stop();
    this.#running = null;
    this.state = { ...emptyState(), ...state, pastes: this.state.pastes };
    this.#changed("replaced");
  }

  /** Drop the turns from `at` on, add these messages, and let the model answer. */
  async send(messages, at = this.state.turns.length) {
    if (this.isRunning) return;
    const { turns } = this.state;
    const isResult = messages[0]?.role === "tool" && at === turns.length;
    if (turns.slice(at).some(({ id, results }) => !id || results))
      this.keep("The chat goes on from an earlier place.");
    else if (!isResult && this.callingTurn?.results) this.keep("Your tool results were not sent.");
    delete this.callingTurn?.results;
    turns.splice(at, Infinity, ...messages.map((message) => ({ message })));
    // Which of several is ready first may change, and a chat must not move unasked.
    if (chatModels().length > 1) this.state.options.model = this.model;
    const body = this.request();
    // It counts as stopped until it has ended, since a reload may come first.
    const turn = {
      id: `play_${randomName()}`,
      message: { role: "assistant", content: "" },
      isStopped: true,
    };
    const running = (this.#running = new AbortController());
    turns.push(turn);
    this.#changed("turns");
    await streamReply(body, turn, running.signal, () => {
      this.#saveSoon();
      this.dispatchEvent(new Event("grown"));
    });
    if (this.#running !== running) return;
    this.#running = null;
    this.#changed("turns");
  }

  stop() {
    this.#running?.abort();
  }

  #saveSoon() {
    this.#saving ||= setTimeout(() => {
      this.#saving = 0;
      this.save();
    }, SAVE_MILLISECONDS);
  }

  #changed(what) {
    this.save();
    this.dispatchEvent(new Event(what));
  }
}

export const isPrefill = (turn) => turn?.ending?.continue_final_message === true;

/** A prefill and what the model added to it are one message. */
function continued(prefill, reply) {
  const texts = [prefill.content ?? []].flat().map((part) => part?.text ?? part);
  return { ...prefill, ...reply, content: texts.join("\n") + reply.content };
}

export const chat = new Chat();
