// What is known of the server. It fires "change" every second, and "model" when the model is new.

import { ApiError, apiKey, json, pause } from "./api.js";

// A server that is suspended takes the connection and then says nothing.
const PATIENCE_SECONDS = 5;
const ask = (path) => json(path, { signal: AbortSignal.timeout(1000 * PATIENCE_SECONDS) });
const admission = Promise.withResolvers();

export const server = Object.assign(new EventTarget(), {
  status: null,
  model: null,
  refusal: null,
});

/** What stands for the first key that was let in. The page is loaded anew for any other. */
export const owner = admission.promise;

export const isLost = () => Boolean(server.refusal && !server.refusal.status);

export async function askServer() {
  const key = apiKey();
  const answer = await ask("console/status").catch((error) =>
    error instanceof ApiError ? error : new ApiError(0, "the server does not answer"),
  );
  if (key !== apiKey()) return;
  server.refusal = answer instanceof ApiError ? answer : null;
  if (!server.refusal) {
    admission.resolve(answer.owner);
    if (answer.owner !== (await owner)) return location.reload();
    const isRestarted = answer.started !== server.status?.started;
    server.status = answer;
    if (isRestarted) setModel(null);
    if (answer.state === "ready" && !server.model) await askModel();
  }
  server.dispatchEvent(new Event("change"));
}

/** Adapters come and go, so a screen asks again when it is opened. */
export async function askModel() {
  setModel(await ask("console/model").catch(() => server.model));
}

export async function watchServer() {
  await askServer();
  for (;;) {
    await pause(1);
    if (!document.hidden) await askServer();
  }
}

function setModel(model) {
  if (JSON.stringify(model) === JSON.stringify(server.model)) return;
  server.model = model;
  server.dispatchEvent(new Event("model"));
}
