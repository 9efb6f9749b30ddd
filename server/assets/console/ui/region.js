// A part of a page that loads by itself, and can load again without disturbing the person.

/** @import { Content } from "./dom.js" */
import { labelled } from "../data/labels.js";
import { fill, h } from "./dom.js";
import { failure, skeleton } from "./page.js";

const LONGEST_PRESS_MS = 600;

/** A click is lost if its target is replaced between the press and the release. @type {Promise<unknown> | undefined} */
let released;
document.addEventListener("pointerdown", () => {
  released = new Promise((resolve) => {
    document.addEventListener("pointerup", () => setTimeout(resolve), { once: true });
    setTimeout(resolve, LONGEST_PRESS_MS);
  });
});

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
    await released;
    if (turn !== latest) return;
    // Where nothing is new, open menus and selected text stay as they are.
    if (node.ariaBusy || fresh.outerHTML !== shown) {
      shown = fresh.outerHTML;
      fill(node, [...fresh.childNodes]);
    }
    node.ariaBusy = null;
  }

  function reload() {
    node.ariaBusy = "true";
    return refresh();
  }

  return { node, loaded: reload(), reload, refresh };
}
