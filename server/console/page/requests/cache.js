// How much of the prompt was cached and, if it parts from the one before, where and why.

import { h } from "../lib/dom.js";
import { counted, number, percent } from "../lib/format.js";
import { badge, card, shares } from "../lib/widgets.js";
import { column } from "./output.js";
import { roundsIn } from "./steps.js";
import { tokensView } from "./tokens.js";

export function cacheCard({ prompt_usage: usage, cache, steps }) {
  const { prompt_tokens: total, cached_tokens: cached } = usage;
  const title = roundsIn(steps) > 1 ? "Cache in the first round" : "Cache";
  if (cached === null)
    return card(
      title,
      null,
      h("p", { class: "muted" }, "The engine has not said how much was cached."),
    );
  const lost = cache?.lost_tokens ?? 0;
  const parts = [
    ["cached", "Cached", cached],
    ["lost", "Computed again", lost],
    ["new", "New", total - cached - lost],
  ];
  const bar = shares(
    parts.filter(([kind, , amount]) => amount || kind === "cached"),
    number,
  );
  const verdict = cache?.miss
    ? badge("warn", "Cache miss")
    : badge(cached ? "good" : "plain", `${percent(cached, total)} cached`);
  const known = cache?.shared_tokens ?? 0;
  const remark =
    cached > known
      ? `${counted(cached - known, "cached token")} came from a request that is not compared here. It may not be on record.`
      : !cache && "No earlier request on record for this model begins like this one.";
  const below = remark && h("p", { class: "muted" }, remark);
  return card(title, verdict, bar, cache && comparison(cache), below);
}

function comparison({ compared_with: earlier, shared_tokens: shared, causes, difference }) {
  const name = earlier.is_turn_before ? "the turn before" : "the most similar earlier request";
  const link = h("a", { href: `#/requests/${earlier.record}` }, name);
  const place = difference
    ? ["The prompt parts from ", link, ` after ${counted(shared, "token")}.`]
    : shared
      ? ["The prompt agrees with ", link, ` for ${counted(shared, "token")}.`]
      : ["See ", link, "."];
  return [
    h("p", null, causes.length && h("strong", null, `${causes.join(" ")} `), place),
    difference &&
      h(
        "div",
        { class: `columns excerpts ${difference.start ? "from-within" : ""}` },
        column("Before", tokensView(difference.before, "removed")),
        column("Now", tokensView(difference.now, "added")),
      ),
  ];
}
