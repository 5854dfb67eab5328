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
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2v12m0-9.5 3-1M8 8l5-2M8 11l6-2.5",
  up: "M8 13V3M4 7l4-4 4 4",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
