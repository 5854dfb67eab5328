// Line drawings on a grid of 16.

import { svg } from "./dom.js";

const PATHS = {
  back: "M10 3 5 8l5 5",
  check: "m3 8.5 3.2 3.2L13 4.5",
  close: "m4 4 8 8m0-8-8 8",
  copy: "M5.5 5.5h8v8h-8zM3 10.5h-.5v-8h8V3",
  dash: "M4 8h8",
  image: "M2 3h12v10H2zm0 8 3.5-3.5L9 11l2-2 3 3M10.5 6h.01",
  play: "M5 3v10l8-5z",
  save: "M8 2v8m-3-3 3 3 3-3M3 11v2.5h10V11",
  sliders: "M2 5h12M2 11h12M6 3v4m4 2v4",
  stop: "M4 4h8v8H4z",
  theme: "M13.5 9.6A5.8 5.8 0 1 1 6.4 2.5a4.7 4.7 0 0 0 7.1 7.1z",
  up: "M8 13V3M4 7l4-4 4 4",
};

export const icon = (name) =>
  svg(
    "svg",
    { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
