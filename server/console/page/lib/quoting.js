// Values as they are written in the commands and programs that the page offers to copy.

import { membersOf, numeral, writeJson } from "./json.js";

// What JSON leaves as it is, but a terminal would obey or an editor would hide.
const UNSEEN = /[\u007f-\u009f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/g;
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** A string in this form is also one of Python, JavaScript and TOML. */
export const asJson = (value, step) => writeJson(value, step).replace(UNSEEN, escaped);

export const asShell = (text) =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

export function asPython(value, indent = "") {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "object" || numeral(value)) return asJson(value);
  const inner = `${indent}    `;
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const items = Array.isArray(value)
    ? value.map((item) => asPython(item, inner))
    : membersOf(value).map(([name, item]) => `${asJson(name)}: ${asPython(item, inner)}`);
  const line = items.join(", ");
  if (line.length + indent.length < 76 && !line.includes("\n")) return open + line + close;
  return `${open}\n${items.map((item) => `${inner}${item},\n`).join("")}${indent}${close}`;
}
