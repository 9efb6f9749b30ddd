// The suggestions under a text input, chosen with the arrows and Enter, or with the pointer.

import { fill, h, newId } from "./dom.js";
import { faint } from "./page.js";

/** @typedef {{ text: string, hint?: string, choose: () => unknown }} Suggestion */

/** @param {HTMLInputElement} input */
export function listbox(input) {
  const node = h("div", { class: "listbox", role: "listbox", id: newId(), tabindex: -1, hidden: true });
  Object.assign(input, { role: "combobox", ariaExpanded: "false", ariaAutoComplete: "list", autocomplete: "off" });
  input.setAttribute("aria-controls", node.id);
  /** @type {Suggestion[]} */
  let suggestions = [];
  let active = 0;

  /** @param {number} at */
  function activate(at) {
    active = at;
    node.querySelectorAll("[role=option]").forEach((option, index) => {
      option.ariaSelected = String(index === at);
      if (index !== at) return;
      input.setAttribute("aria-activedescendant", option.id);
      option.scrollIntoView({ block: "nearest" });
    });
  }

  /**
   * @param {Suggestion[]} found
   * @param {string} otherwise What to say where there are none.
   * @param {boolean} [isMore] Whether they begin with those that show, so that the active one stays.
   */
  function show(found, otherwise, isMore) {
    suggestions = found;
    const options = found.map(({ text, hint, choose }) =>
      h("div", { role: "option", id: newId(), onclick: choose }, h("span", {}, text), hint && faint(hint)),
    );
    fill(node, options.length ? options : h("p", { class: "faint" }, otherwise));
    [node.hidden, input.ariaExpanded] = [false, "true"];
    activate(isMore ? active : 0);
  }

  function hide() {
    [node.hidden, input.ariaExpanded, suggestions] = [true, "false", []];
    input.removeAttribute("aria-activedescendant");
  }

  // The input keeps the focus.
  node.addEventListener("mousedown", (event) => event.preventDefault());
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (node.hidden || event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    if (step) activate((active + step + suggestions.length) % suggestions.length);
    else suggestions[active]?.choose();
  });
  return { node, show, hide };
}
