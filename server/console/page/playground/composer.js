// The box in which the user writes, and attaches images.

import { fill, h } from "../lib/dom.js";
import { modelCalled } from "../lib/server.js";
import { button, iconButton, toast } from "../lib/widgets.js";
import { chat } from "./chat.js";

/** Enter sends, and Shift+Enter makes a new line. */
export const onEnter = (act) => (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  act();
};

export function composer(send) {
  const input = h("textarea", {
    rows: 2,
    "aria-label": "Message",
    placeholder: "Write a message",
    onkeydown: onEnter(submit),
  });
  const picker = h("input", { type: "file", accept: "image/*", multiple: true, hidden: true });
  const attached = h("div", { class: "attached" });
  // Each takes the other's place, and would get the second half of a double click.
  const single = (act) => (event) => event.detail < 2 && act();
  const stop = () => chat.stop();
  const sending = button("Send", single(submit), { look: "primary", symbol: "up" });
  const stopping = button("Stop", single(stop), { symbol: "stop", title: "Esc" });
  const images = () => chat.state.images;

  function typed() {
    const text = input.value;
    if (!images().length) return text.trim() ? { role: "user", content: text } : null;
    const parts = images().map((url) => ({ type: "image_url", image_url: { url } }));
    return { role: "user", content: text ? [...parts, { type: "text", text }] : parts };
  }

  /** With nothing typed, a conversation that waits for the model is sent as it is. */
  function submit() {
    const message = typed();
    const last = chat.state.turns.at(-1);
    if (!(message || (last && !last.id)) || !send(message ? [message] : [])) return;
    Object.assign(chat.state, { draft: "", images: [] });
    chat.save();
    draw();
    input.focus();
  }

  async function attach(files) {
    const { facts } = modelCalled(chat.model) ?? {};
    if (files.length && facts?.sees_images === false) {
      return toast(`This model sees no images: ${facts.blindness}.`);
    }
    for (const file of files) {
      if (file.type.startsWith("image/")) images().push(await dataUrl(file));
      else toast(`${file.name} is not an image.`);
    }
    chat.save();
    draw();
  }

  function thumbnail(url, at) {
    const remove = () => {
      images().splice(at, 1);
      chat.save();
      draw();
      input.focus();
    };
    const image = h("img", { src: url, alt: `Attached image ${at + 1}` });
    return h("span", null, image, iconButton("close", `Remove image ${at + 1}`, remove));
  }

  function draw() {
    if (input.value !== chat.state.draft) input.value = chat.state.draft;
    fill(attached, images().map(thumbnail));
    sending.hidden = chat.isRunning;
    stopping.hidden = !chat.isRunning;
  }

  const takeFiles = (event, { files }) => {
    if (!files.length) return;
    event.preventDefault();
    attach([...files]);
  };
  input.addEventListener("input", () => {
    chat.state.draft = input.value;
    chat.save();
  });
  input.addEventListener("paste", (event) => takeFiles(event, event.clipboardData));
  input.addEventListener("drop", (event) => takeFiles(event, event.dataTransfer));
  picker.addEventListener("change", () =>
    attach([...picker.files]).then(() => (picker.value = "")),
  );
  chat.addEventListener("turns", draw);
  chat.addEventListener("replaced", draw);
  draw();

  const attaching = iconButton("image", "Attach an image", () => picker.click());
  const hint = h(
    "span",
    { class: "muted small hint" },
    "Enter sends. Shift+Enter makes a new line.",
  );
  const actions = h("div", { class: "row" }, attaching, picker, hint, sending, stopping);
  const element = h("div", { class: "composer" }, attached, input, actions);
  return { element, typed, focus: () => input.focus() };
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
