// The ticked rows of a table, and the bar that acts on them.

/** @import { Entity } from "../data/types.js" */
import { button } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { number } from "../ui/format.js";
import { deleteRecords, restoreRecords } from "./actions.js";

/** @param {Entity} entity */
export function selection(entity) {
  const bar = h("div", { class: "selection", role: "group", "aria-label": "Selected records", hidden: true });
  /** @type {Set<string>} */
  let chosen = new Set();
  let [shown, inBin] = [/** @type {string[]} */ ([]), false];

  /** @param {Iterable<string>} ids */
  function choose(ids) {
    chosen = new Set(ids);
    for (const box of document.querySelectorAll("input[data-select]")) {
      if (!(box instanceof HTMLInputElement)) continue;
      const all = box.dataset.select === "all";
      box.checked = all ? chosen.size > 0 && chosen.size === shown.length : chosen.has(box.value);
      box.indeterminate = all && chosen.size > 0 && !box.checked;
    }
    const clear = () => choose([]);
    const action = inBin
      ? button("Restore", () => restoreRecords(entity, [...chosen]).then(clear), { icon: "undo" })
      : button("Delete", () => deleteRecords(entity, [...chosen], clear), { icon: "bin", look: "danger" });
    fill(bar, h("span", {}, `${number(chosen.size)} selected`), button("Clear", clear, { look: "quiet" }), action);
    bar.hidden = !chosen.size;
  }

  /**
   * The checkboxes for one page. Rows that have left the page leave the selection.
   * @param {string[]} ids @param {boolean} bin
   */
  function boxesFor(ids, bin) {
    [shown, inBin] = [ids, bin];
    choose(ids.filter((id) => chosen.has(id)));
    const all = h("input", { type: "checkbox", "data-select": "all", "aria-label": "Select all on this page" });
    all.checked = ids.length > 0 && chosen.size === ids.length;
    all.addEventListener("change", () => choose(all.checked ? shown : []));
    /** @param {string} id @param {string} label */
    function one(id, label) {
      const box = h("input", { type: "checkbox", "data-select": "one", value: id, "aria-label": `Select ${label}` });
      box.checked = chosen.has(id);
      box.addEventListener("change", () =>
        choose(shown.filter((each) => (each === id ? box.checked : chosen.has(each)))),
      );
      return box;
    }
    return { all, one };
  }

  return { bar, boxesFor };
}
