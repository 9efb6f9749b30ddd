// Asks the model for its next message, and puts that together as it streams in.

/** @import { Values } from "../data/types.js" */
import { answer, Problem, sessionHeader } from "../data/api.js";
import { rooted } from "../shell/urls.js";

/** @typedef {{ message: Values, finish?: string, promptTokens?: number }} Reply */

/** The members that come in pieces. Some providers want their reasoning back with the conversation. */
const TEXTS = ["content", "refusal", "reasoning_content", "reasoning"];

/** Some providers give a list of parts in place of text. @param {unknown} content @returns {string} */
const textOf = (content) =>
  Array.isArray(content)
    ? content.map((part) => textOf(part?.text ?? part?.refusal)).join("")
    : typeof content === "string"
      ? content
      : "";

/** Takes a whole completion, or one piece of it. @param {Reply} reply @param {Values} piece */
function add(reply, { choices, usage, error }) {
  if (error) throw new Error("The model's provider failed in the middle of its answer.");
  const [{ message, delta = message ?? {}, finish_reason } = {}] = choices ?? [];
  [reply.finish, reply.promptTokens] = [finish_reason ?? reply.finish, usage?.prompt_tokens ?? reply.promptTokens];
  const whole = reply.message;
  for (const name of TEXTS.filter((name) => textOf(delta[name])))
    whole[name] = (whole[name] ?? "") + textOf(delta[name]);
  if (Array.isArray(delta.reasoning_details)) (whole.reasoning_details ??= []).push(...delta.reasoning_details);
  for (const { index, id, function: named, ...signed } of Array.isArray(delta.tool_calls) ? delta.tool_calls : []) {
    /** @type {Values[]} */
    const calls = (whole.tool_calls ??= []);
    // Some providers number every call 0, or none.
    let call = calls.findLast((each) => (id ? each.id === id : !message && each.index === index));
    if (!call) calls.push((call = { index, id, type: "function", function: { name: "", arguments: "" } }));
    Object.assign(call, signed, { type: "function" });
    call.function.name ||= named?.name ?? "";
    const given = named?.arguments ?? "";
    call.function.arguments += typeof given === "string" ? given : JSON.stringify(given);
  }
}

/** @param {ReadableStream<BufferSource>} body */
async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done;) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => line.slice(5).trim());
  }
}

/**
 * @param {Values} body @param {(text: string) => void} onText It gets all the text so far.
 * @param {AbortSignal} signal @returns {Promise<Reply>} Without `finish` where it broke off.
 */
export async function askModel(body, onText, signal) {
  const headers = { ...sessionHeader, "Content-Type": "application/json" };
  const sent = fetch(rooted("/api/v1/ai/chat"), {
    method: "POST",
    headers,
    body: JSON.stringify({ ...body, stream: true }),
    signal,
  });
  const response = await sent.catch(() => {
    signal.throwIfAborted();
    throw new Problem({});
  });
  /** @type {Reply} */
  const reply = { message: { role: "assistant", content: null } };
  if (response.body && response.headers.get("Content-Type") === "text/event-stream") {
    try {
      for await (const data of events(response.body)) {
        if (data === "[DONE]") reply.finish ??= "stop";
        else if (data) add(reply, JSON.parse(data));
        if (reply.message.content?.trim()) onText(reply.message.content);
      }
    } catch {
      signal.throwIfAborted();
    }
  } else {
    add(reply, answer(response.status, await response.text(), headers));
    reply.finish ??= "stop";
  }
  const { message } = reply;
  if (message.refusal) [message.content, message.refusal] = [message.content ?? message.refusal, undefined];
  for (const call of message.tool_calls ?? [])
    [call.index, call.id] = [undefined, call.id || `call${Math.random().toString(36).slice(2, 7)}`];
  if (message.content?.trim()) onText(message.content);
  return reply;
}
