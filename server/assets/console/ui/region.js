// A part of a page that loads by itself, and can load again without disturbing the person.

/** @import { Content } from "./dom.js" */
import { labelled } from "../data/labels.js";
import { fill, h } from "./dom.js";
import { failure, skeleton } from "./page.js";
import { afterPress } from "./press.js";

/** What each part that is marked `data-keep` held when it was drawn. @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Puts a kept part in the place of its new twin, so that what the person has opened in it stays open.
 * @param {HTMLElement} old @param {HTMLElement} fresh
 */
function keepParts(old, fresh) {
  const kept = new Map([...old.querySelectorAll("[data-keep]")].map((part) => [drawn.get(part), part]));
  for (const part of fresh.querySelectorAll("[data-keep]")) {
    const twin = kept.get(part.outerHTML);
    if (twin) part.replaceWith(twin);
    else drawn.set(part, part.outerHTML);
  }
}

/** An open menu would close if it were moved. @param {HTMLElement} node */
async function afterMenusIn(node) {
  // No event tells of one that is removed while open.
  while (node.querySelector(":popover-open")) {
    await new Promise((resolve) => setTimeout(resolve, 100));
    await afterPress();
  }
}

/**
 * @param {() => Promise<Content>} load
 * @returns {{ node: HTMLElement, loaded: Promise<void>, reload: () => Promise<void>, refresh: () => Promise<void> }}
 *   `reload` is for what the person asked for, and shows that it is busy. `refresh` is for news from the server.
 */
export function region(load) {
  const node = h("div", { class: "region" }, skeleton());
  let latest = 0;
  let shown = "";

  async function refresh() {
    const turn = ++latest;
    const fresh = h(
      "div",
      {},
      await load()
        .then(labelled)
        .catch((error) => failure(error, reload)),
    );
    await afterPress();
    if (!node.ariaBusy) await afterMenusIn(node);
    if (turn !== latest) return;
    // Where nothing is new, open menus and selected text stay as they are.
    if (node.ariaBusy || fresh.outerHTML !== shown) {
      shown = fresh.outerHTML;
      const focused = document.activeElement;
      keepParts(node, fresh);
      fill(node, [...fresh.childNodes]);
      if (focused instanceof HTMLElement && node.contains(focused)) focused.focus({ preventScroll: true });
    }
    node.ariaBusy = null;
  }

  function reload() {
    node.ariaBusy = "true";
    return refresh();
  }

  return { node, loaded: reload(), reload, refresh };
}
