// The chats that were replaced, and those of other tabs.

import { h } from "../lib/dom.js";
import { clock, counted } from "../lib/format.js";
import { button, openDialog } from "../lib/widgets.js";
import { chat, isBlank } from "./chat.js";
import { deleteChats, MOST_CHATS, otherChats } from "./storage.js";
import { textOf } from "./turns.js";

export async function openEarlierChats() {
  const all = await otherChats();
  const chats = all.filter(({ state }) => !isBlank(state));
  const closing = (act) => () => {
    dialog.close();
    act();
  };
  const open = ({ state }) => closing(() => chat.replace(state, "That chat replaced yours."));
  const about = `This browser keeps the last ${MOST_CHATS}, also those of other tabs.`;
  const deleteAll = closing(() => deleteChats(all));
  const dialog = openDialog(
    "Earlier chats",
    chats.map((each) => chatView(each, open(each))),
    h(
      "div",
      { class: "row" },
      h("span", { class: "muted small hint" }, chats.length ? about : "There are none."),
      chats.length && button("Delete them all", deleteAll),
    ),
  );
}

function chatView({ saved, state }, onclick) {
  const { turns, draft, system, options } = state;
  const question = turns.find(({ message }) => message.role === "user");
  const title = (question && textOf(question.message)) || draft || system || "No message";
  const tools = [options.tools ?? []].flat();
  const about = [
    `${new Date(1000 * saved).toLocaleDateString("en-CA")} ${clock(saved)}`,
    counted(turns.length, "message"),
    counted(tools.length, "tool"),
  ];
  return h(
    "button",
    { type: "button", class: "card example", onclick },
    h("strong", null, title.slice(0, 90)),
    h("span", { class: "muted small" }, about.join(" · ")),
  );
}
