// Builds elements. A string is always text, never markup.

import { rooted } from "../shell/urls.js";

const ADDRESSES = ["href", "src", "action"];

/**
 * @typedef {Node | string | number | boolean | null | undefined} Leaf
 * @typedef {Leaf | { [index: number]: Content }} Content Leaves, in lists of any depth.
 * @typedef {Record<string, unknown>} Attributes `onclick` and the like take listeners. False and null set nothing.
 */

/** @param {Content[]} content */
function nodes(content) {
  const leaves = /** @type {unknown[]} */ (content).flat(Infinity);
  const shown = leaves.filter((leaf) => leaf != null && typeof leaf !== "boolean");
  return shown.map((leaf) => (leaf instanceof Node ? leaf : String(leaf)));
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Content[]} content */
function build(element, attributes, content) {
  element.append(...nodes(content));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (typeof value === "string" && ADDRESSES.includes(name)) element.setAttribute(name, rooted(value));
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} attributes
 * @param {Content[]} content
 */
export const h = (tag, attributes = {}, ...content) => build(document.createElement(tag), attributes, content);

/** @param {string} tag @param {Attributes} attributes @param {Content[]} content */
export const svg = (tag, attributes = {}, ...content) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);

const FOCUSABLE = "a[href], button, input, select, summary, [tabindex]";

/** @param {Element} element */
const identity = (element) =>
  element.getAttribute("data-key") ?? element.getAttribute("aria-label") ?? element.textContent;

/**
 * Replaces an element's content. The keyboard's focus and a table's scrolling pass to what takes their place.
 * @param {HTMLElement} element @param {Content[]} content
 */
export function fill(element, ...content) {
  const focused = document.activeElement;
  /** @param {Element} like */
  const alike = (like) => [...element.querySelectorAll(FOCUSABLE)].filter((each) => identity(each) === identity(like));
  const hadFocus = focused && focused !== element && element.contains(focused);
  const place = hadFocus ? alike(focused).indexOf(focused) : -1;
  const scrolled = element.querySelector(".scroll")?.scrollLeft;
  element.replaceChildren(...nodes(content));
  if (scrolled) element.querySelector(".scroll")?.scrollTo({ left: scrolled });
  if (!hadFocus) return;
  const heir = alike(focused)[place] ?? element.closest("[tabindex]");
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

let lastId = 0;
export const newId = () => `id-${++lastId}`;

/**
 * @param {[value: string, text: string][]} options @param {string | null | undefined} chosen
 * @param {Attributes} attributes
 */
export const select = (options, chosen, attributes = {}) =>
  h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );

/** A control under its caption. @param {string} caption @param {HTMLElement} control */
export function captioned(caption, control) {
  control.id ||= newId();
  return h("div", { class: "field" }, h("label", { for: control.id }, caption), control);
}
