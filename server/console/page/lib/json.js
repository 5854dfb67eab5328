// JSON that stays as it was written. The browser's own rounds numbers, moves keys that look like
// numbers to the front, and does not always say where a text breaks.
//
// Values are plain, but for two things. A number that would change is `{[MARK]: its text}`, and a
// key that would move has MARK in front of it. `membersOf` and `writeJson` undo both.

const MARK = "\0";
const NEEDS_MARK = /^(\d+$|__proto__$|\0)/;
const SPACE = /[ \t\r\n]*/y;
const SCALAR = /(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)(?![\w.])/y;
const IN_STRING = /["\0-\x1f]|\\(["\\/bfnrt]|u[\da-fA-F]{4})?/g;
const WORDS = { True: "true", False: "false", None: "null" };

/** The text of a number that JavaScript cannot hold as it was written. */
export const numeral = (value) => value?.[MARK];
export const isObject = (value) =>
  typeof value === "object" && !!value && !Array.isArray(value) && !numeral(value);

/** The names and values in an object or a list. Anything else has none. */
export function membersOf(value) {
  if (!isObject(value) && !Array.isArray(value)) return [];
  return Object.entries(value).map(([key, item]) => [key.slice(key[0] === MARK ? 1 : 0), item]);
}

export const objectOf = (members) =>
  Object.fromEntries(members.map(([key, item]) => [NEEDS_MARK.test(key) ? MARK + key : key, item]));

export function writeJson(value, step = "", line = step && "\n") {
  if (!isObject(value) && !Array.isArray(value)) return numeral(value) ?? JSON.stringify(value);
  const [open, close] = isObject(value) ? "{}" : "[]";
  const named = (key) => (isObject(value) ? `${JSON.stringify(key)}:${step && " "}` : "");
  const items = membersOf(value)
    .filter(([, item]) => item !== undefined)
    .map(([key, item]) => line + step + named(key) + writeJson(item, step, line + step));
  return items.length ? open + items.join(",") + line + close : open + close;
}

/** An error has the `offset` at which the text breaks. `visit` gets each value's path and offset. */
export function readJson(text, visit) {
  const path = [];
  let at = text.length - text.trimStart().length;

  function fail(cause) {
    throw Object.assign(new Error(`This is not valid JSON: ${cause}.`), { offset: at });
  }

  function expected(what) {
    const [found] = /^(\w+|[^])/u.exec(text.slice(at, at + 20)) ?? [];
    if (!found) fail(`it ends where ${what} should follow`);
    if ("'‘“".includes(found)) fail('text stands in double quotes (")');
    if (found === "/" || found === "#") fail("it cannot have comments");
    fail(Object.hasOwn(WORDS, found) ? `write ${WORDS[found]}` : `expected ${what}, not ${found}`);
  }

  function match(pattern) {
    pattern.lastIndex = at;
    const found = pattern.exec(text);
    if (found) at = pattern.lastIndex;
    return found?.[0];
  }

  function take(character) {
    match(SPACE);
    return text[at] === character && ++at;
  }

  function string(start) {
    for (let found; (found = match(IN_STRING)) !== '"'; ) {
      if (found?.length > 1) continue;
      at = found === "\\" ? at - 1 : start;
      fail(found === "\\" ? "write a backslash as \\\\" : "this text is not closed on its line");
    }
    return JSON.parse(text.slice(start, at));
  }

  function members(close, name) {
    const found = [];
    if (take(close)) return found;
    do {
      match(SPACE);
      const start = at;
      if (text[at] === close) fail(`no comma may stand before ${close}`);
      path.push(name(found.length));
      visit?.(path, start);
      found.push([path.at(-1), value()]);
      path.pop();
    } while (take(","));
    return take(close) ? found : expected(`a comma or ${close}`);
  }

  function key() {
    const name = take('"') ? string(at - 1) : expected("a name in double quotes");
    return take(":") ? name : expected("a colon");
  }

  function value() {
    if (take('"')) return string(at - 1);
    if (take("{")) return objectOf(members("}", key));
    if (take("[")) return members("]", String).map(([, item]) => item);
    const written = match(SCALAR) ?? expected("a value");
    const scalar = JSON.parse(written);
    return String(scalar) === written ? scalar : { [MARK]: written };
  }

  const whole = value();
  match(/\s*/y);
  return at < text.length ? expected("the end") : whole;
}

/** Where each path stands in a valid text, or else the nearest value around it. */
export function offsetsOf(text, paths) {
  const offsets = paths.map(() => 0);
  readJson(text, (here, offset) =>
    paths.forEach((path, at) => {
      if (here.every((name, depth) => name === String(path[depth]))) offsets[at] = offset;
    }),
  );
  return offsets;
}
