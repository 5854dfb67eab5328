// Numbers and names as people read them.

export const DIALECTS = {
  chat: "Chat Completions",
  responses: "Responses",
  messages: "Messages",
  completions: "Completions",
  embeddings: "Embeddings",
  rerank: "Rerank",
};
export const isPooling = (dialect) => dialect === "embeddings" || dialect === "rerank";

/** A model's, each with its tone. */
export const STATES = {
  ready: ["good", "Ready"],
  loading: ["warn", "Loading"],
  restarting: ["warn", "Restarting"],
  failed: ["bad", "Failed"],
  unreachable: ["bad", "Unreachable"],
  frozen: ["bad", "Frozen"],
};

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");

/** Rounded down, so that 100% means all. */
export const percent = (part, whole) => `${Math.floor((100 * part) / whole)}%`;

export function duration(seconds) {
  if (seconds < 0.01) return `${(1000 * seconds).toFixed(1)} ms`;
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

/** A file's data is never shown. `base64` may be a data URL. */
export function aFile(name, base64) {
  const bytes = Math.floor(0.75 * base64.replace(/^data:[^,]*,|=+$/g, "").length);
  return `${name ? `File ${name}` : "A file"}, ${counted(bytes, "byte")}`;
}

/** Arguments on several lines. Parsing and writing them again would round large numbers. */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  if (text.length <= 60) return text;
  let depth = 0;
  const line = (step) => `\n${"  ".repeat(Math.min((depth += step), 20))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    return token === "," ? token + line(0) : token === ":" ? ": " : token.trim();
  });
}
