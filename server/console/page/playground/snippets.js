// The playground's request as curl or Python. Neither holds the key.

import { ROOT } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { membersOf, objectOf, readJson, writeJson } from "../lib/json.js";
import { asJson, asPython, asShell } from "../lib/quoting.js";
import { server } from "../lib/server.js";
import { code, copyButton, openDialog, tabs } from "../lib/widgets.js";
import { chat } from "./chat.js";

const MOST_SHOWN = 20_000;
// The SDK refuses a keyword that it does not know, so all others go into extra_body.
const SDK_FIELDS = new Set(
  `model messages tools tool_choice parallel_tool_calls max_tokens temperature top_p seed stop
  presence_penalty frequency_penalty response_format reasoning_effort`.split(/\s+/),
);

/** A quoted here-document expands nothing, and no line of JSON can be its last. */
function asCurl(body, hasKeys) {
  const key = hasKeys ? `  -H "Authorization: Bearer $TOOLWIRE_KEY" \\\n` : "";
  return `curl ${asShell(`${ROOT}v1/chat/completions`)} \\
${key}  -H 'Content-Type: application/json' \\
  --data-binary @- <<'JSON'
${asJson(body, "  ")}
JSON
`;
}

function asProgram(body, hasKeys) {
  const fields = membersOf(readJson(writeJson(body)));
  const known = fields.filter(([name]) => SDK_FIELDS.has(name));
  const others = fields.filter(([name]) => !SDK_FIELDS.has(name));
  if (others.length) known.push(["extra_body", objectOf(others)]);
  const key = hasKeys ? 'os.environ["TOOLWIRE_KEY"]' : '"dummy"';
  return `${hasKeys ? "import os\n\n" : ""}from openai import OpenAI

client = OpenAI(base_url=${asJson(`${ROOT}v1`)}, api_key=${key})
reply = client.chat.completions.create(
${known.map(([name, value]) => `    ${name}=${asPython(value, "    ")},\n`).join("")})
print(reply.choices[0].message)
`;
}

/** The request that `typed` would send. With nothing typed, the one that gave the last reply. */
export function openCodeDialog(typed) {
  const { turns } = chat.state;
  const sent = typed
    ? [...turns, { message: typed }]
    : turns.at(-1)?.id
      ? turns.slice(0, -1)
      : turns;
  const panel = (write) => () => {
    const text = write(chat.request(sent), server.status.has_keys);
    const shown =
      text.length > MOST_SHOWN ? `${text.slice(0, MOST_SHOWN)}\n… (the copy has all of it)` : text;
    return [
      code(shown),
      h(
        "div",
        { class: "row end" },
        copyButton(() => text),
      ),
    ];
  };
  openDialog(
    "This request as code",
    tabs("Language", { curl: panel(asCurl), Python: panel(asProgram) }).element,
  );
}
