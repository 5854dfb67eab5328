// JSON as a tree. A branch is made only when it is opened, so a body of any size shows at once.

import { h } from "../lib/dom.js";
import { aFile, counted, number } from "../lib/format.js";
import { membersOf, writeJson } from "../lib/json.js";
import { badge, button } from "../lib/widgets.js";

const OPEN_LEVELS = 3;
const FEW = 12;
const PAGE = 200;
const SHORT_TEXT = 600;

export const tree = (value) => h("div", { class: "tree" }, members(membersOf(value), 1));

function members(entries, depth) {
  const shown = entries
    .slice(0, PAGE)
    .map(([name, value]) => node(name, value, depth, entries.length <= FEW));
  if (entries.length <= PAGE) return shown;
  const label = `Show more of the other ${number(entries.length - PAGE)}`;
  const more = button(label, () => more.replaceWith(...members(entries.slice(PAGE), depth)), {
    look: "quiet",
  });
  return [...shown, more];
}

function node(name, value, depth, hasFewSiblings) {
  const label = h("span", { class: "name" }, `${name}: `);
  if (typeof value === "string") return h("div", null, label, text(value, name));
  // Messages sends the type of an image or a file apart from its data.
  const isEncoded = typeof value?.data === "string" && value.type === "base64";
  const shown = (key, item) =>
    isEncoded && key === "data" ? `data:${value.media_type};base64,${item}` : item;
  const entries = membersOf(value).map(([key, item]) => [key, shown(key, item)]);
  if (!entries.length)
    return h("div", null, label, h("span", { class: "literal" }, writeJson(value)));
  const branch = h(
    "details",
    null,
    h("summary", null, label, h("span", { class: "muted" }, glimpse(value))),
  );
  const grow = () =>
    branch.children.length === 1 && branch.append(h("div", null, members(entries, depth + 1)));
  branch.addEventListener("toggle", grow);
  branch.open = depth === 1 || (depth < OPEN_LEVELS && hasFewSiblings);
  if (branch.open) grow();
  return branch;
}

function glimpse(value) {
  if (Array.isArray(value)) return counted(value.length, "item");
  const names = [value.role, value.function?.name, value.name];
  names.push(value.filename, value.file?.filename, value.title, value.type);
  return (
    names.find((name) => typeof name === "string")?.slice(0, 80) ??
    counted(Object.keys(value).length, "field")
  );
}

function text(value, name) {
  if (value.startsWith("data:image/"))
    return h("img", { src: value, alt: "An image in the request" });
  if (/^data:[^,]{0,200};base64,/.test(value) || (name === "file_data" && !/^\w+:/.test(value)))
    return badge("plain", aFile("", value));
  const shown = h("span", { class: "string" }, `"${value}"`.slice(0, SHORT_TEXT + 2));
  if (value.length <= SHORT_TEXT) return shown;
  const more = button(`Show all ${number(value.length)} characters`, showAll, { look: "quiet" });
  function showAll() {
    shown.textContent = `"${value}"`;
    more.remove();
  }
  return [shown, more];
}
