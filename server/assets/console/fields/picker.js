// Chooses the record that a reference points to, by searching for it, by its name or by its id.

/** @import { Entity, Values } from "../data/types.js" */
/** @import { Control, Setting } from "./controls.js" */
import { sentence } from "../data/api.js";
import { labelOf, plainLabel, withLabel } from "../data/labels.js";
import { h } from "../ui/dom.js";
import { noun, plural } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { listbox } from "../ui/listbox.js";
import { afterPress } from "../ui/press.js";
import { candidates, contextOf, couldBeKey } from "./candidates.js";

const [SUGGESTED, MOST_SUGGESTED] = [20, 1000];
const TYPING_MS = 150;

/** @param {Entity} entity @param {Setting} setting @returns {Control} */
export function picker(entity, setting) {
  const them = plural(noun(entity.name));
  const input = h("input", { placeholder: `Search ${them}` });
  const list = listbox(input);
  /** @type {unknown} */
  let chosen = null;
  let [latest, timer, ambiguous] = [0, 0, ""];
  const unsettled = () => (chosen == null ? input.value.trim() : "");

  /** @param {Values} record */
  function choose(record) {
    [chosen, input.value] = [record[entity.key[0]], labelOf(entity, record)];
    close();
  }

  function close() {
    latest++;
    clearTimeout(timer);
    list.hide();
  }

  async function suggest(limit = SUGGESTED) {
    const turn = ++latest;
    try {
      const { records, hasMore } = await candidates(entity, unsettled(), setting.tenant?.(), limit);
      /** @param {Values} record */
      const suggestion = async (record) => ({
        text: labelOf(entity, record),
        hint: await contextOf(entity, record),
        choose() {
          choose(record);
          input.dispatchEvent(new Event("pick", { bubbles: true }));
        },
      });
      const more = {
        text: limit < MOST_SUGGESTED ? "Show more" : "There are more. Type more of the name.",
        choose: () => suggest(Math.min(limit * 3, MOST_SUGGESTED)),
      };
      const suggestions = [...(await Promise.all(records.map(suggestion))), ...(hasMore ? [more] : [])];
      if (turn === latest) list.show(suggestions, "Nothing matches.", limit > SUGGESTED);
    } catch (error) {
      if (turn === latest) list.show([], sentence(error));
    }
  }

  /** Takes what was typed for a record, if it can mean only one. */
  async function settle() {
    const typed = unsettled();
    if (!typed) return;
    const { exact } = await candidates(entity, typed, setting.tenant?.(), SUGGESTED);
    ambiguous = exact.length > 1 ? typed : "";
    await afterPress();
    if (exact.length === 1 && typed === unsettled()) choose(exact[0]);
  }
  setting.awaited?.push(settle);

  input.addEventListener("input", () => {
    chosen = null;
    close();
    timer = setTimeout(suggest, TYPING_MS);
  });
  input.addEventListener("click", () => suggest());
  input.addEventListener("blur", async () => {
    await afterPress();
    if (document.activeElement === input) return;
    close();
    // The form asks again, and tells what has failed.
    await settle().catch(() => undefined);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "ArrowDown" && list.node.hidden) void suggest();
    if (event.key !== "Escape" || list.node.hidden) return;
    // Escape closes the list, and not the dialog around it.
    event.preventDefault();
    close();
  });

  return {
    node: h("div", { class: "picker with-icon" }, icon("search"), input, list.node),
    input,
    read() {
      const typed = unsettled();
      if (!typed) return chosen;
      if (typed === ambiguous) throw new Error(`Several ${them} have this name or id. Choose one from the list.`);
      if (couldBeKey(entity, typed)) return typed;
      throw new Error("Choose one from the list, or give its id.");
    },
    write(id) {
      [chosen, input.value] = [id ?? null, id == null ? "" : plainLabel(entity.name, id)];
      if (id != null) withLabel(entity.name, id, (label) => chosen === id && (input.value = label));
    },
  };
}
