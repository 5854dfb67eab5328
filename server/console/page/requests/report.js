// Save a request as a file for a bug report, without secrets and without any other request's text.

import { apiKey } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { writeJson } from "../lib/json.js";
import { modelCalled, server } from "../lib/server.js";
import { toast } from "../lib/widgets.js";
import { withoutSecrets } from "./secrets.js";

export const REPORT_FORMAT = "toolwire-bug-report";
export const REPORT_VERSION = 2;

export function saveReport(record) {
  const own = { ...record, cache: ownPart(record.cache), prompt: withoutMarks(record.prompt) };
  const request = withoutSecrets(own, apiKey());
  const lone = server.models.length === 1 ? server.models[0] : null;
  const facts = (modelCalled(record.model ?? record.body?.model) ?? lone)?.facts ?? null;
  const report = { format: REPORT_FORMAT, version: REPORT_VERSION, server: facts, request };
  const file = new Blob([writeJson(report, "  ")], { type: "application/json" });
  const href = URL.createObjectURL(file);
  h("a", { href, download: `toolwire-${record.record}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  toast("Saved. The file holds the request's text, so read it before you share it.");
}

/** Even the turn before is only a guess, and may be of another conversation. */
function ownPart(cache) {
  const causes = cache?.causes.map((cause) => cause.replace(/^(Tools were removed):.*/s, "$1."));
  return cache && { ...cache, causes, difference: null };
}

/** A key that is cut across two pieces would not be found, so the marks between them go. */
function withoutMarks(prompt) {
  const pieces = [];
  for (const piece of prompt?.pieces ?? []) {
    if (piece.mark) continue;
    if (piece.control || !pieces.length || pieces.at(-1).control) pieces.push({ ...piece });
    else pieces.at(-1).text += piece.text;
  }
  return prompt && { ...prompt, pieces };
}
