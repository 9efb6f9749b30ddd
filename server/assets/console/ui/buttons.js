// Buttons, links that look like them, and menus.

/** @import { Attributes, Content } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
import { sentence } from "../data/api.js";
import { h, newId } from "./dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

const PAUSE_MS = 700;

/** @typedef {{ icon?: IconName, look?: "primary" | "danger" | "quiet", bare?: boolean }} Look `bare` hides the text. */

/** @param {string} text @param {Look} look @returns {[Attributes, Content]} */
function face(text, { icon: name, look, bare }) {
  const classes = ["button", look, bare && "bare"].filter(Boolean).join(" ");
  return [{ class: classes, "aria-label": bare && text, title: bare && text }, [name && icon(name), !bare && text]];
}

/**
 * Runs an action unless it is running already. `aria-busy` is used because a disabled button loses the focus.
 * @param {HTMLElement} control @param {() => unknown} action
 */
export async function whileBusy(control, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    toast(sentence(error), { failed: true });
  } finally {
    control.ariaBusy = null;
  }
}

/** @param {string} text @param {() => unknown} action @param {Look} look */
export function button(text, action, look = {}) {
  const [attributes, content] = face(text, look);
  const element = h("button", { ...attributes, type: "button" }, content);
  element.addEventListener("click", () => whileBusy(element, action));
  return element;
}

/**
 * For a button that approves what is shown. The second click of a double click was not meant for what the first has
 * brought up, and neither is one during a [pause]{@link pause}.
 * @template {HTMLElement} T @param {T} control
 */
export function deliberate(control) {
  /** @param {MouseEvent} event */
  function guard(event) {
    if (event.detail < 2 && !control.ariaDisabled) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  }
  control.addEventListener("click", guard, { capture: true });
  return control;
}

/** Gives the person a moment to see that there is something new to approve. @param {HTMLElement} control */
export function pause(control) {
  control.ariaDisabled = "true";
  setTimeout(() => (control.ariaDisabled = null), PAUSE_MS);
}

/** @param {string} text @param {Look} look */
export const submitButton = (text, look = { look: "primary" }) => h("button", ...face(text, look));

/** @param {string} text @param {string} href @param {Look} look */
export function linkButton(text, href, look = {}) {
  const [attributes, content] = face(text, look);
  return h("a", { ...attributes, href }, content);
}

/** @param {string} text */
export function copyButton(text) {
  async function copy() {
    // Browsers offer the clipboard only to https and loopback.
    if (!window.isSecureContext) throw new Error("Select the text and copy it: this page is not served over https.");
    await navigator.clipboard.writeText(text);
    toast("Copied.");
  }
  return button("Copy", copy, { icon: "copy", look: "quiet", bare: true });
}

/**
 * A few choices side by side, of which one holds.
 * @param {string} name @param {[value: string, text: string][]} options @param {string} chosen
 * @param {(value: string) => unknown} choose
 */
export function segments(name, options, chosen, choose) {
  const group = newId();
  const choices = options.map(([value, text]) => {
    const input = h("input", { type: "radio", name: group, checked: value === chosen, onchange: () => choose(value) });
    return h("label", {}, input, text);
  });
  return h("div", { class: "segments", role: "radiogroup", "aria-label": name }, choices);
}

/**
 * A button that opens a list of buttons, links or checkboxes.
 * @param {string} text @param {Content} items @param {Look} look
 */
export function menu(text, items, look = {}) {
  const [attributes, content] = face(text, look);
  const opener = h("button", { ...attributes, type: "button" }, content);
  const list = h("div", { class: "menu", popover: true, role: "group", "aria-label": text }, items);
  opener.popoverTargetElement = list;
  list.addEventListener("beforetoggle", () => place(list, opener.getBoundingClientRect()));
  list.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("a, button")) list.hidePopover();
  });
  const both = h("span", { class: "menu-holder" }, opener, list);
  both.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !list.matches(":popover-open")) return;
    event.preventDefault();
    const stops = /** @type {HTMLElement[]} */ ([...list.querySelectorAll("a, button, input")]);
    const at = stops.findIndex((stop) => stop === document.activeElement);
    stops.at(at < 0 ? Math.min(step, 0) : (at + step) % stops.length)?.focus();
  });
  return both;
}

/** Puts a menu against its button, on the sides that have most room. @param {HTMLElement} list @param {DOMRect} at */
function place(list, at) {
  const { clientWidth: width, clientHeight: height } = document.documentElement;
  const [below, rightwards] = [at.top < height * 0.6, at.left + at.right < width];
  Object.assign(list.style, {
    top: below ? `${at.bottom + 4}px` : "auto",
    bottom: below ? "auto" : `${height - at.top + 4}px`,
    left: rightwards ? `${at.left}px` : "auto",
    right: rightwards ? "auto" : `${width - at.right}px`,
    maxHeight: `${(below ? height - at.bottom : at.top) - 16}px`,
  });
}
