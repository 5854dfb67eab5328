// A box for JSON, with numbered lines and with remarks that lead to their place.

import { fill, h, setText } from "./dom.js";
import { offsetsOf } from "./json.js";
import { field } from "./widgets.js";

const MOST_REMARKS = 5;

export function jsonEditor(label, properties) {
  const input = h("textarea", { class: "mono", spellcheck: "false", wrap: "off", ...properties });
  const numbers = h("pre", { class: "mono", "aria-hidden": "true" });
  const remarks = h("div", { class: "remarks small", role: "alert" });
  const element = field(label, input, remarks);
  const frame = h("div", { class: "editor" });
  input.replaceWith(frame);
  fill(frame, numbers, input);

  function numberLines() {
    setText(numbers, Array.from(input.value.split("\n"), (_, at) => at + 1).join("\n"));
    numbers.scrollTop = input.scrollTop;
  }

  function placeOf(offset) {
    const lines = input.value.slice(0, offset).split("\n");
    return [lines.length, [...lines.at(-1)].length + 1];
  }

  function goTo(offset) {
    input.setSelectionRange(offset, offset);
    input.blur(); // Browsers bring the caret into view when the focus comes.
    input.focus();
    const lineHeight = parseFloat(getComputedStyle(input).lineHeight);
    input.scrollTop = placeOf(offset)[0] * lineHeight - input.clientHeight / 2;
  }

  function remarkView(tone, { message, offset }) {
    const [line, column] = placeOf(offset);
    const link = { type: "button", class: "link", onclick: () => goTo(offset) };
    const place = offset !== undefined && h("button", link, `Line ${line}, column ${column}`);
    return h("p", { class: tone }, place && [place, ": "], message);
  }

  /** Each has a `message`, and may have an `offset` in the text or the `path` of a value. */
  function remark(tone, all) {
    const shown = all.slice(0, MOST_REMARKS);
    const placed = shown.filter(({ path }) => path);
    const paths = placed.map(({ path }) => path);
    if (placed.length)
      offsetsOf(input.value, paths).forEach((offset, at) => (placed[at].offset = offset));
    const rest = all.length - shown.length;
    const views = shown.map((each) => remarkView(tone, each));
    fill(remarks, views, rest && h("p", { class: tone }, `And ${rest} more.`));
  }

  function goToRemark() {
    input.focus();
    remarks.querySelector("button")?.click();
  }

  input.addEventListener("input", numberLines);
  input.addEventListener("scroll", () => (numbers.scrollTop = input.scrollTop));
  numberLines();
  return { element, input, remark, goToRemark };
}
