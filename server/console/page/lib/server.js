// What is known of the server. It fires "change" every second, and "model" when the model is new.

import { json, pause } from "./api.js";

export const server = Object.assign(new EventTarget(), {
  status: null,
  model: null,
  refusal: null,
});

export async function askServer() {
  const before = server.status;
  try {
    server.status = await json("console/status");
    server.refusal = null;
    if (server.status.started !== before?.started) setModel(null);
    if (server.status.state === "ready" && !server.model) await askModel();
  } catch (error) {
    server.refusal = error;
  }
  server.dispatchEvent(new Event("change"));
}

/** Adapters come and go, so a screen asks again when it is opened. */
export async function askModel() {
  setModel(await json("console/model").catch(() => server.model));
}

export async function watchServer() {
  await askServer();
  for (;;) {
    await pause(1);
    if (!document.hidden && server.refusal?.status !== 401) await askServer();
  }
}

function setModel(model) {
  if (JSON.stringify(model) === JSON.stringify(server.model)) return;
  server.model = model;
  server.dispatchEvent(new Event("model"));
}
