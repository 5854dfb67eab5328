// Blank the secrets in a record. It holds no header but the user agent, but its body may hold some.

import { isObject, membersOf, numeral, objectOf } from "../lib/json.js";

const BLANK = "[removed]";
const SECRET = "authorization(?:_token)?|(?:x-)?api[-_]?key|cache_salt";
const SECRET_FIELD = new RegExp(`^(${SECRET})$`, "i");
// A body that is no JSON may have any quotes or none, be quoted twice, or end inside the value.
const VALUE = String.raw`\\"(?:\\{3}"|[^"])*"?|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|[^\s,&{}][^\n,&}]*`;
const SECRET_IN_TEXT = new RegExp(
  String.raw`((?:${SECRET})(?:\\?["'”’]\s*[:=]?|\s*[:=])\s*)(?:${VALUE})`,
  "gis",
);
// A key this short may also be a word, and then a request needs that word in these fields.
const LONGEST_WORD = 11;
const NAMING = new Set(
  `name type role model tool_choice required enum const format pattern $ref mode syntax effort
  reasoning_effort dialect state verdict finish path`.split(/\s+/),
);

export function withoutSecrets(record, key) {
  const isWord = key.length <= LONGEST_WORD;
  const pattern = key && keyPattern(key, isWord);
  const keyless = (text) => (key ? text.replace(pattern, BLANK) : text);

  function blanked(value, name) {
    if (Array.isArray(value)) return value.map((item) => blanked(item, name));
    if (isObject(value))
      return objectOf(
        membersOf(value).map(([own, item]) => [isWord ? own : keyless(own), blanked(item, own)]),
      );
    const isText = typeof value === "string";
    if (SECRET_FIELD.test(name) && (isText || typeof value === "number" || numeral(value)))
      return BLANK;
    return isText && !(isWord && NAMING.has(name)) ? keyless(value) : value;
  }

  // Without its zeros, a body in UTF-16 reads like any other.
  const text = record.body_text?.replaceAll("\0", "").replace(SECRET_IN_TEXT, `$1"${BLANK}"`);
  return blanked({ ...record, body_text: text ?? null });
}

/** It also finds the key with JSON's escapes in it. */
function keyPattern(key, isWord) {
  const codes = key.split("").map((each) => each.charCodeAt(0).toString(16).padStart(4, "0"));
  const anyCase = (code) => code.replace(/[a-f]/g, (digit) => `[${digit}${digit.toUpperCase()}]`);
  const escape = (at) => ('"\\/'.includes(key[at]) ? String.raw`\\?` : "");
  const spelt = codes.map((code, at) => `(?:${escape(at)}\\u${code}|\\\\u${anyCase(code)})`);
  const [before, after] = isWord ? [String.raw`(?<=^|\W|\\[nrt])`, String.raw`(?!\w)`] : ["", ""];
  return new RegExp(before + spelt.join("") + after, "g");
}
