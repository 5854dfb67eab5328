// Talk to the server. The key travels only in a header, and is kept only by this tab.

import { readJson } from "./json.js";

const KEY = "toolwire.key";
const BROWSER = "toolwire.browser";

/** Where the server's routes begin, with a closing slash. */
export const ROOT = new URL(".", location.href).href;

export class ApiError extends Error {
  /** `status` is 0 if the server was not reached. */
  constructor(status, message, param) {
    super(message);
    Object.assign(this, { status, param });
  }

  get sentence() {
    const text = this.message.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
    return /[.?]$/.test(text) ? text : `${text}.`;
  }
}

export const apiKey = () => sessionStorage.getItem(KEY) ?? "";
export const setApiKey = (key) => sessionStorage.setItem(KEY, key);

export function randomName() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

export async function send(path, { body, headers, signal } = {}) {
  if (!localStorage.getItem(BROWSER)) localStorage.setItem(BROWSER, randomName());
  const all = { "X-Toolwire-Playground": localStorage.getItem(BROWSER), ...headers };
  const keyBytes = String.fromCharCode(...new TextEncoder().encode(apiKey()));
  // Not Authorization, which a proxy in front may need for its own login.
  if (keyBytes) all["X-Api-Key"] = keyBytes;
  if (body) all["Content-Type"] = "application/json";
  const options = { method: body ? "POST" : "GET", body, headers: all, signal };
  const response = await fetch(ROOT + path, options).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, "the server does not answer");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  if (!refusal?.error?.message) throw new ApiError(0, `the server answers ${response.status}`);
  throw new ApiError(response.status, refusal.error.message, refusal.error.param);
}

export const json = async (path, options) => (await send(path, options)).json();

/** For answers that hold a request's own JSON. */
export const exactJson = async (path, options) => readJson(await (await send(path, options)).text());

export async function fetchRecord(id, signal) {
  const text = await (await send(`console/requests/${encodeURIComponent(id)}`, { signal })).text();
  const { body, as_chat, called_tools } = readJson(text);
  return { ...JSON.parse(text), body, as_chat, called_tools };
}

/** The data of each server-sent event. EventSource could carry neither a key nor a body. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    const lines = next.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
