// "Go to…": reaches any page by typing a part of its name.

import { may, modules, ownOperations } from "../data/catalog.js";
import { showModal } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { noun, words } from "../ui/format.js";
import { listbox } from "../ui/listbox.js";
import { destinations } from "./destinations.js";
import { mayLeave, navigate } from "./router.js";
import { newUrl, operationUrl } from "./urls.js";

function places() {
  const creatable = [...modules().values()].flat().filter((entity) => may(entity, "create"));
  return [
    ...destinations().flatMap(({ title, places }) => places.map(({ text, href }) => ({ text, hint: title, href }))),
    ...ownOperations().map(({ name, title }) => ({ text: title, hint: "Operation", href: operationUrl(name) })),
    ...creatable.map(({ name, module }) => ({ text: `New ${noun(name)}`, hint: words(module), href: newUrl(name) })),
  ];
}

export function openPalette() {
  const input = h("input", { "aria-label": "Go to", placeholder: "Go to…" });
  const list = listbox(input);
  const dialog = h("dialog", { class: "palette", "aria-label": "Go to", closedby: "any" }, input, list.node);
  /** @param {string} href */
  function go(href) {
    dialog.close();
    if (mayLeave()) void navigate(href);
  }
  function suggest() {
    const typed = input.value.trim().toLowerCase();
    /** @param {{ text: string }} place */
    const position = ({ text }) => text.toLowerCase().indexOf(typed);
    const found = places()
      .filter((place) => position(place) >= 0)
      .sort((a, b) => position(a) - position(b));
    list.show(
      found.map(({ text, hint, href }) => ({ text, hint, choose: () => go(href) })),
      "No page has that name.",
    );
  }
  input.addEventListener("input", suggest);
  showModal(dialog);
  suggest();
}
