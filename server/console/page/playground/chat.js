// The playground's conversation, and all that changes it. It draws nothing.
//
// `state.options` are the request's fields other than its messages. A turn has the `message` that
// is sent and, if the model wrote it here, its request's `id`, `verdicts`, `usage` and so on.
// Events: "replaced" for a whole new state, "turns", and "grown" while a reply streams.

import { randomName } from "../lib/api.js";
import { server } from "../lib/server.js";
import { button, toast } from "../lib/widgets.js";
import { streamReply } from "./reply.js";
import { loadChat, saveChat } from "./storage.js";

const SAVE_MILLISECONDS = 400;

export const emptyState = () => ({ system: "", options: {}, turns: [], draft: "", samples: {} });

class Chat extends EventTarget {
  state = emptyState();
  #running = null;
  #saving = 0;
  loaded = loadChat()
    .catch(() => null)
    .then((state) => {
      if (state) this.state = state;
    });

  get isRunning() {
    return Boolean(this.#running);
  }

  /** The calls that wait for a result. */
  get openCalls() {
    const at = this.state.turns.findLastIndex(({ message }) => message.role !== "tool");
    const answered = this.state.turns.length - 1 - at;
    const calls = this.state.turns[at]?.message.tool_calls;
    if (this.isRunning || !Array.isArray(calls) || answered >= calls.length) return [];
    const ids = this.state.turns.slice(at + 1).map(({ message }) => message.tool_call_id);
    return calls.filter((call) => !ids.includes(call?.id));
  }

  /** The request that `turns` make. A reply that failed before it began is no message. */
  request(turns = this.state.turns) {
    const { system, options } = this.state;
    const isSaid = ({ id, message }) => !id || message.content || message.tool_calls;
    const messages = turns.filter(isSaid).map(({ message }) => message);
    if (system) messages.unshift({ role: "system", content: system });
    return { model: server.model?.names[0] ?? "local", messages, ...options };
  }

  save() {
    saveChat(this.state).catch((error) => toast(`A reload would lose this chat: ${error.message}`));
  }

  /** For changes that come many times a second. */
  saveSoon() {
    this.#saving ||= setTimeout(() => {
      this.#saving = 0;
      this.save();
    }, SAVE_MILLISECONDS);
  }

  /** What was there can be brought back for a while. */
  replace(state, what) {
    const before = this.state;
    this.stop();
    this.#running = null;
    this.state = state;
    this.#changed("replaced");
    if (what && before.turns.length)
      toast(
        what,
        button("Undo", () => this.replace(before)),
      );
  }

  /** Drop the turns from `at` on, add these messages, and let the model answer. */
  async send(messages, at = this.state.turns.length) {
    if (this.isRunning) return;
    const { turns } = this.state;
    turns.splice(at, Infinity, ...messages.map((message) => ({ message })));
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
      this.saveSoon();
      this.dispatchEvent(new Event("grown"));
    });
    if (this.#running !== running) return;
    this.#running = null;
    this.#changed("turns");
  }

  stop() {
    this.#running?.abort();
  }

  #changed(what) {
    this.save();
    this.dispatchEvent(new Event(what));
  }
}

export const chat = new Chat();
