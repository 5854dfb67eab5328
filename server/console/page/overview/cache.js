// How full each model's KV cache is, and who waits for room in it.

import { h, update } from "../lib/dom.js";
import { counted, number, percent } from "../lib/format.js";
import { server } from "../lib/server.js";
import { badge, card, shares } from "../lib/widgets.js";

export function kvCacheCards() {
  const element = h("div", { class: "stack" });
  const draw = () => update(element, !server.refusal && server.status.models.map(view));
  server.addEventListener("change", draw);
  draw();
  return element;
}

function view({ names, caches: replicas }, _, models) {
  const sum = (name) => replicas.reduce((total, replica) => total + replica[name], 0);
  const waiting = sum("held")
    ? badge("warn", `${counted(sum("held"), "turn")} held back, ${number(sum("own_held"))} yours`)
    : badge("plain", "Nobody waits");
  const bars = replicas.map(({ size, running, paused }, rank) => {
    const name = replicas.length > 1 ? `Replica ${rank}: about` : "About";
    const parts = [
      ["generate", "Running turns", running],
      ["prepare", "Left by earlier turns", paused],
      ["new", "Free", Math.max(size - running - paused, 0)],
    ];
    const full = `${name} ${percent(running + paused, size)} of ${counted(size, "token")}`;
    return [h("h3", null, full), shares(parts, number)];
  });
  const title = models.length > 1 ? `KV cache of ${names[0]}` : "KV cache";
  return replicas.length && card(title, waiting, bars);
}
