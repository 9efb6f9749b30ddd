// Short messages at the foot of the window.

import { h } from "./dom.js";
import { icon } from "./icons.js";

const SHOWN_MS = 8000;

export const toasts = h("div", { class: "toasts", role: "status" });

/**
 * Shows a message in place of the last. It stays while the pointer or the focus is on it.
 * @param {string} text @param {{ failed?: boolean, action?: HTMLElement | false }} options
 */
export function toast(text, { failed, action } = {}) {
  const message = h("div", { class: failed ? "toast failed" : "toast" }, icon(failed ? "alert" : "check"));
  const dismiss = h("button", { class: "button quiet bare", "aria-label": "Dismiss" }, icon("close"));
  message.append(h("p", {}, text), action || "", dismiss);
  for (const control of [dismiss, action || undefined]) control?.addEventListener("click", () => message.remove());
  toasts.replaceChildren(message);
  const expire = () => (message.matches(":hover, :focus-within") ? setTimeout(expire, SHOWN_MS) : message.remove());
  if (!failed) setTimeout(expire, SHOWN_MS);
}
