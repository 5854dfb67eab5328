// What is known of the server. It fires "change" every second, and "model" when the models differ.

import { ApiError, apiKey, json, pause } from "./api.js";

// A server that is suspended takes the connection and then says nothing.
const PATIENCE_SECONDS = 5;
const ask = (path) => json(path, { signal: AbortSignal.timeout(1000 * PATIENCE_SECONDS) });
const admission = Promise.withResolvers();

export const server = Object.assign(new EventTarget(), {
  status: null,
  /** Those that the key may use. One that has loaded has its `facts`. */
  models: [],
  refusal: null,
});

/** What stands for the first key that was let in. The page is loaded anew for any other. */
export const owner = admission.promise;

export const isLost = () => Boolean(server.refusal && !server.refusal.status);

/** By any of its names, or an adapter's. */
export const modelCalled = (name) => server.models.find((model) => namesOf(model).includes(name));
export const namesOf = ({ names, adapters }) => [...names, ...adapters];
/** One that has not been opened yet may turn out to be one. */
export const chatModels = () =>
  server.models.filter(({ can }) => can?.includes("generate") ?? true);

/** Of these, the one to begin with. */
export function firstReady(models) {
  const stateOf = ({ names }) => server.status.models.find((m) => m.names[0] === names[0])?.state;
  return models.find((model) => stateOf(model) === "ready") ?? models[0];
}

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
    const models = await Promise.all(answer.models.map((model) => withFacts(model, isRestarted)));
    server.status = answer;
    if (JSON.stringify(models) !== JSON.stringify(server.models)) {
      server.models = models;
      server.dispatchEvent(new Event("model"));
    }
  }
  server.dispatchEvent(new Event("change"));
}

async function withFacts({ names, adapters, can, has_loaded }, isRestarted) {
  const known = !isRestarted && modelCalled(names[0])?.facts;
  const path = `console/model?${new URLSearchParams({ name: names[0] })}`;
  const facts = has_loaded && (known || (await ask(path).catch(() => null)));
  return { names, adapters, can, facts: facts || null };
}

export async function watchServer() {
  await askServer();
  for (;;) {
    await pause(1);
    if (!document.hidden) await askServer();
  }
}
