// The live figures. They cover all keys and front ends, since the server started.

import { h, setText, svg } from "../lib/dom.js";
import { counted, number, percent } from "../lib/format.js";
import { server } from "../lib/server.js";

const POINTS = 60;
const SMOOTHED = 3;

export function figureTiles() {
  const [requests, speed, cache, calls] = [
    "Requests",
    "Tokens a second",
    "Cache hits",
    "Valid calls",
  ].map(tile);
  const line = svg("polyline");
  speed.element.append(
    svg(
      "svg",
      {
        class: "spark",
        viewBox: `0 -1 ${POINTS} 22`,
        preserveAspectRatio: "none",
        "aria-hidden": "true",
      },
      line,
    ),
  );
  const rates = [];
  let samples = [];

  function draw() {
    if (server.refusal) return;
    const { figures: now, time } = server.status;
    samples = [...samples.slice(-SMOOTHED), { time, tokens: now.generated_tokens }];
    const seconds = time - samples[0].time;
    const rate = seconds ? Math.max(now.generated_tokens - samples[0].tokens, 0) / seconds : 0;
    if (rates.push(rate) > POINTS) rates.shift();
    const top = Math.max(...rates, 1);
    const points = rates.map(
      (each, at) => `${POINTS - rates.length + at + 1},${20 - (20 * each) / top}`,
    );
    line.setAttribute("points", points.join(" "));

    const share = (part, whole) => (whole ? percent(part, whole) : "–");
    requests.set(
      number(now.requests),
      `${number(now.open_requests)} open · ${counted(now.errors, "error")}`,
    );
    speed.set(
      rate && rate < 10 ? rate.toFixed(1) : number(Math.round(rate)),
      `${number(now.generated_tokens)} generated`,
    );
    cache.set(
      share(now.cached_tokens, now.prompt_tokens),
      `of ${counted(now.prompt_tokens, "prompt token")}`,
    );
    calls.set(share(now.valid_calls, now.calls), `of ${counted(now.calls, "call")}`);
  }

  server.addEventListener("change", draw);
  draw();
  return h(
    "div",
    { class: "tiles" },
    [requests, speed, cache, calls].map((each) => each.element),
  );
}

function tile(title) {
  const [value, below] = [h("strong"), h("span", { class: "muted small" })];
  const element = h(
    "section",
    { class: "card tile", "aria-label": title },
    h("h2", null, title),
    value,
    below,
  );
  function set(figure, remark) {
    setText(value, figure);
    setText(below, remark);
  }
  return { element, set };
}
