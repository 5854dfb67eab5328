// The parts that every screen is made of. A tone is "good", "warn", "bad", "accent" or "plain".

import { fill, h, update } from "./dom.js";
import { icon } from "./icons.js";

const TOAST_SECONDS = 8;
let serial = 0;

export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** A label in the midst of a text. It is drawn by CSS, so that a search or a copy passes over it. */
export const place = (tone, label, more) =>
  h("span", { class: `place ${tone}`, role: "img", "aria-label": label, ...more });

export const notice = (tone, ...children) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "note" }, children);

export const button = (label, onclick, { look = "", symbol, ...more } = {}) =>
  h(
    "button",
    { type: "button", class: `button ${look}`, onclick, ...more },
    symbol && icon(symbol),
    label,
  );

export const iconButton = (symbol, label, onclick) =>
  button("", onclick, { look: "quiet square", symbol, "aria-label": label, title: label });

export function card(title, aside, ...children) {
  const head = h("header", null, h("h2", null, title), aside);
  return h("section", { class: "card", "aria-label": title }, head, children);
}

export function field(label, control, ...below) {
  control.id = `field-${++serial}`;
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, below);
}

/** `options` are pairs of a value and its label. */
export function select(options, properties) {
  const listed = options.map(([value, label]) => h("option", { value }, label));
  return h("select", properties, listed);
}

/** `rows` are pairs of a name and what to show. A row with nothing to show is left out. */
export function facts(rows) {
  const shown = rows.filter(([, value]) => value);
  const pairs = shown.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]);
  return h("dl", { class: "facts" }, pairs);
}

/** A bar and its legend. A part has a kind, which gives its colour, a label and an amount. */
export function shares(parts, written, look = "") {
  const total = parts.reduce((sum, [, , amount]) => sum + amount, 0) || 1;
  const segments = parts.map(
    ([kind, , amount]) => amount && h("span", { class: kind, "--share": amount / total }),
  );
  const legend = parts.map(([kind, label, amount]) =>
    h("li", { class: kind }, label, " ", h("b", null, written(amount))),
  );
  return [
    h("div", { class: "shares", "aria-hidden": "true" }, segments),
    h("ul", { class: `legend ${look}` }, legend),
  ];
}

export const code = (text) => h("pre", { class: "code", tabindex: 0 }, text);

export function copyButton(textOf, label = "Copy") {
  const copying = button(label, copy, { symbol: "copy", "aria-live": "polite" });
  async function copy() {
    await writeClipboard(textOf());
    fill(copying, icon("check"), "Copied");
    setTimeout(() => fill(copying, icon("copy"), label), 1500);
  }
  return copying;
}

async function writeClipboard(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page that came over plain HTTP from another machine has only the older way.
  const give = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", give, { once: true });
  document.execCommand("copy");
}

/** `panels` maps each name to a function that makes its content when it is first opened. */
export function tabs(label, panels, first) {
  const names = Object.keys(panels);
  const made = new Map();
  const panel = h("div", { role: "tabpanel" });
  const buttons = names.map((name) =>
    h("button", { type: "button", role: "tab", onclick: () => open(name) }, name),
  );
  const handle = { open, forget, refresh };

  function open(name) {
    handle.current = name;
    buttons.forEach((each, at) => {
      each.ariaSelected = names[at] === name;
      each.tabIndex = names[at] === name ? 0 : -1;
    });
    if (!made.has(name)) made.set(name, h("div", { class: "stack" }, panels[name]()));
    panel.ariaLabel = name;
    fill(panel, made.get(name));
  }

  function forget(name) {
    made.delete(name);
    if (name === handle.current) open(name);
  }

  function refresh(name) {
    if (made.has(name)) update(made.get(name), panels[name]());
  }

  function onkeydown(event) {
    const step = { ArrowRight: 1, ArrowLeft: names.length - 1 }[event.key];
    if (!step) return;
    const at = (names.indexOf(handle.current) + step) % names.length;
    open(names[at]);
    buttons[at].focus();
  }

  open(names.includes(first) ? first : names[0]);
  const list = h("div", { role: "tablist", "aria-label": label, onkeydown }, buttons);
  return Object.assign(handle, { element: h("div", { class: "tabs" }, list, panel) });
}

export function openDialog(title, ...children) {
  const closing = iconButton("close", "Close", () => dialog.close());
  const head = h("header", null, h("h2", null, title), closing);
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    head,
    children,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function toast(text, action) {
  document.querySelector(".toast")?.remove();
  const element = h("div", { class: "toast", role: "status" }, h("span", null, text), action);
  action?.addEventListener("click", () => element.remove());
  document.body.append(element);
  setTimeout(() => element.remove(), 1000 * TOAST_SECONDS);
}
