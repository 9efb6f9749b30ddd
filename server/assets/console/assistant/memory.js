// Keeps the conversation in the tab, over a reload. It ends with the session.

/** @import { Values } from "../data/types.js" */
import { proof } from "../data/api.js";

const STORED = "onefold.conversation";
const INTERRUPTED = { error: "The page was loaded again during this call. It may or may not have been made." };

/** @param {Values[]} messages @param {boolean} isOpen */
export function remember(messages, isOpen) {
  try {
    sessionStorage.setItem(STORED, JSON.stringify({ session: proof(), messages, isOpen }));
  } catch {
    // It is too long to keep, and an earlier state would mislead.
    sessionStorage.removeItem(STORED);
  }
}

/** @returns {{ messages: Values[], isOpen: boolean }} */
export function recall() {
  const kept = JSON.parse(sessionStorage.getItem(STORED) ?? "{}");
  if (kept.session !== proof()) {
    sessionStorage.removeItem(STORED);
    return { messages: [], isOpen: false };
  }
  /** @type {Values[]} */
  const messages = kept.messages;
  // Providers refuse a conversation in which a call has no answer.
  const last = messages.findLastIndex(({ role }) => role !== "tool");
  for (const { id } of messages[last]?.tool_calls?.slice(messages.length - last - 1) ?? []) {
    messages.push({ role: "tool", tool_call_id: id, content: JSON.stringify(INTERRUPTED) });
  }
  return kept;
}
