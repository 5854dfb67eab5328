// Text with its control tokens set apart. It is cut into blocks, and the browser lays out only
// those in view, so a prompt of any length scrolls at once and can still be searched.

import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { button, card, copyButton, place } from "../lib/widgets.js";

const BLOCK = 3000;
const LONGEST_LINE = 20_000;
const MARKS = {
  cached: ["good", "cached up to here"],
  parts: ["warn", "parts from the earlier prompt"],
};

/** `change` is the class of the pieces that a difference marks. */
export function tokensView(pieces, change) {
  const blocks = [h("div")];
  let size = 0;
  for (const piece of pieces) {
    if (piece.mark || piece.control || piece.changed) {
      blocks.at(-1).append(special(piece, change), h("wbr"));
      size += piece.text.length;
      continue;
    }
    for (let start = 0; start < piece.text.length;) {
      const end = blockEnd(piece.text, start, BLOCK - size);
      blocks.at(-1).append(piece.text.slice(start, end ?? undefined));
      size = end ? 0 : size + piece.text.length - start;
      if (end) blocks.push(h("div"));
      start = end ?? Infinity;
    }
  }
  return h("div", { class: `tokens ${blocks.length > 4 ? "long" : ""}`, tabindex: 0 }, blocks);
}

/** After a line's end if there is one in reach, and never inside a character. */
function blockEnd(text, start, room) {
  const from = start + Math.max(room, 0);
  const newline = text.slice(from, from + LONGEST_LINE).indexOf("\n");
  if (newline >= 0) return from + newline + 1;
  const end = from + LONGEST_LINE;
  return end < text.length ? end + (text.codePointAt(end - 1) > 0xffff) : null;
}

function special({ text, mark, control, count, changed }, change) {
  if (mark) return place(...MARKS[mark], { "data-mark": mark });
  if (!control)
    return h(change === "added" ? "ins" : "del", { class: change }, text.replaceAll("\n", "↵\n"));
  return h(
    "span",
    { class: `control ${changed ? change : ""}` },
    text,
    count && h("small", null, ` × ${number(count)}`),
  );
}

export function promptView({ text, pieces }, usage) {
  const view = tokensView(pieces);
  view.classList.add("prompt");
  const jump = (label, target, block) =>
    target && button(label, () => reveal(target, block), { look: "quiet" });
  const controls = h(
    "div",
    { class: "row" },
    jump("To the cache's end", view.querySelector("[data-mark=cached]"), "center"),
    jump("To the parting", view.querySelector("[data-mark=parts]"), "center"),
    jump("To the end", view.lastElementChild, "end"),
    copyButton(() => text),
  );
  const legend = [
    counted(usage.prompt_tokens, "token"),
    ". ",
    h("span", { class: "control" }, "Control tokens"),
    " are marked. The same letters unmarked are plain text to the model.",
  ];
  return card("The exact prompt", controls, h("p", { class: "muted small" }, legend), view);
}

/** Blocks get their true height only once they are near, so the first aim may be off. */
function reveal(target, block, tries = 3) {
  target.scrollIntoView({ block });
  if (tries) requestAnimationFrame(() => reveal(target, block, tries - 1));
}
