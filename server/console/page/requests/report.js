// Save a request as a file for a bug report. Records hold no header but the user agent, and the
// secrets that a body may hold are blanked here.

import { apiKey } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { server } from "../lib/server.js";
import { toast } from "../lib/widgets.js";

export const REPORT_FORMAT = "toolwire-bug-report";
const VERSION = 1;
const SECRET_FIELD = /^(authorization(_token)?|(x-)?api[-_]?key|cache_salt)$/i;
const BLANK = "[removed]";

export function saveReport(record) {
  const key = apiKey();
  const keyless = (text) => (key ? text.replaceAll(key, BLANK) : text);
  const blanked = (name, value) =>
    typeof value !== "string" ? value : SECRET_FIELD.test(name) ? BLANK : keyless(value);
  const request = JSON.parse(JSON.stringify(withoutMarks(record), blanked));
  const { before = [], now = [] } = request.cache?.difference ?? {};
  const sides = [before, now].map((pieces) => pieces.map(({ text }) => text).join(""));
  if (key && sides.some((side) => side.includes(key))) request.cache.difference = null;
  const text = JSON.stringify(
    { format: REPORT_FORMAT, version: VERSION, server: server.model, request },
    null,
    2,
  );
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  h("a", { href, download: `toolwire-${record.record}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  toast("Saved. The file holds the request's text, so read it before you share it.");
}

/** A key that is cut across two pieces would not be found, so the marks between them go. */
function withoutMarks(record) {
  const pieces = [];
  for (const piece of record.prompt?.pieces ?? []) {
    if (piece.control || !pieces.length || pieces.at(-1).control) pieces.push({ ...piece });
    else pieces.at(-1).text += piece.text;
  }
  return {
    ...record,
    prompt: record.prompt && { ...record.prompt, pieces: pieces.filter(({ text }) => text) },
  };
}
