// "Go to…": reaches any page by a part of its name, and any record by its words.

import { call, sentence } from "../data/api.js";
import { may, modules, ownOperations } from "../data/catalog.js";
import { showModal } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { noun, words } from "../ui/format.js";
import { listbox } from "../ui/listbox.js";
import { destinations } from "./destinations.js";
import { mayLeave, navigate } from "./router.js";
import { newUrl, operationUrl, recordUrl } from "./urls.js";

const TYPING_MS = 150;

/** @param {string} search */
async function records(search) {
  /** @type {{ records: Record<string, string>[] }} */
  const found = await call("search_records", { search });
  return found.records.map(({ entity, id, label, excerpt }) => ({
    text: label ?? `${words(entity)} ${id}`,
    hint: [words(entity), excerpt?.slice(0, 60)].filter(Boolean).join(" · "),
    href: recordUrl(entity, id),
  }));
}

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
  /** @param {{ text: string, hint: string, href: string }[]} found @param {string} otherwise @param {boolean} [isMore] */
  function show(found, otherwise, isMore) {
    const suggestions = found.map(({ text, hint, href }) => ({ text, hint, choose: () => go(href) }));
    list.show(suggestions, otherwise, isMore);
  }
  let [latest, timer] = [0, 0];
  function suggest() {
    const turn = ++latest;
    const typed = input.value.trim().toLowerCase();
    /** @param {{ text: string }} place */
    const position = ({ text }) => text.toLowerCase().indexOf(typed);
    const found = places()
      .filter((place) => position(place) >= 0)
      .sort((a, b) => position(a) - position(b));
    show(found, "Searching…");
    clearTimeout(timer);
    if (!typed) return;
    timer = setTimeout(async () => {
      try {
        const more = await records(typed);
        if (turn === latest) show([...found, ...more], "No page or record matches.", true);
      } catch (error) {
        if (turn === latest) show(found, sentence(error), true);
      }
    }, TYPING_MS);
  }
  input.addEventListener("input", suggest);
  showModal(dialog);
  suggest();
}
