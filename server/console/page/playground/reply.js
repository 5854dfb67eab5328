// Stream the model's reply into a turn, then fetch what the server made of it.

import { ApiError, events, fetchRecord, pause, send } from "../lib/api.js";
import { writeJson } from "../lib/json.js";

const WHOLE = ["valid", "invalid", "unchecked"];
const RECORD_TRIES = 5;

/** While it streams, its calls are `turn.verdicts`. Only whole ones join the message. */
export async function streamReply(request, turn, signal, onGrowth) {
  const body = writeJson({ ...request, stream: true });
  const calls = (turn.verdicts = []);
  try {
    const response = await send("v1/chat/completions", {
      body,
      signal,
      headers: { "X-Request-Id": turn.id },
    });
    for await (const chunk of events(response)) {
      if (chunk.error) throw new ApiError(500, chunk.error.message);
      const choice = chunk.choices?.find(({ index }) => index === 0);
      absorb(choice?.delta ?? {}, turn.message, calls);
      turn.finish = choice?.finish_reason ?? turn.finish;
      onGrowth();
    }
    if (!turn.finish) throw new ApiError(0, "the reply broke off");
  } catch (error) {
    if (!signal.aborted) turn.error = error.sentence ?? "The connection was lost.";
  }
  turn.isStopped = signal.aborted;
  const record = await endedRecord(turn.id);
  const judged = record?.choices[0]?.calls ?? [];
  const delivered = judged.filter(({ name, verdict }) => name !== null && verdict !== "dropped");
  const isWhole = (call, at) => parses(call) && (!record || WHOLE.includes(delivered[at]?.verdict));
  const whole = turn.error ? [] : calls.filter(isWhole);
  if (whole.length) turn.message.tool_calls = whole.map(asToolCall);
  if (record) {
    const { model, usage, seconds, cache, changes } = record;
    Object.assign(turn, {
      verdicts: judged,
      model,
      usage,
      seconds,
      changes,
      isMiss: cache?.miss,
      isExplained: true,
    });
  }
}

function absorb(delta, message, calls) {
  if (delta.content) message.content += delta.content;
  if (delta.reasoning) message.reasoning = (message.reasoning ?? "") + delta.reasoning;
  for (const { index, id, function: named, custom } of delta.tool_calls ?? []) {
    calls[index] ??= { id, name: (named ?? custom).name, arguments: "", isCustom: Boolean(custom) };
    calls[index].arguments += named?.arguments ?? custom?.input ?? "";
  }
}

function parses(call) {
  try {
    return call.isCustom || Boolean(JSON.parse(call.arguments));
  } catch {
    return false;
  }
}

function asToolCall({ id, name, arguments: text, isCustom }) {
  if (isCustom) return { id, type: "custom", custom: { name, input: text } };
  return { id, type: "function", function: { name, arguments: text } };
}

/** The server may take a moment to notice that a reply was stopped. */
async function endedRecord(id) {
  for (let tries = 1; tries <= RECORD_TRIES; tries++) {
    const record = await fetchRecord(id).catch((error) => (error.status === 404 ? null : false));
    if (record === false) break;
    if (record && record.state !== "running") return record;
    await pause(0.05 * tries);
  }
  return null;
}
