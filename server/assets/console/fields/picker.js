// Chooses the record that a reference points to, by searching for it or by its id.

/** @import { Entity, Values } from "../data/types.js" */
/** @import { Control, Setting } from "./controls.js" */
import { call, sentence } from "../data/api.js";
import { fieldNamed, idOf } from "../data/catalog.js";
import { labelField, labelOf, plainLabel, withLabel } from "../data/labels.js";
import { isPerTenant } from "../data/tenants.js";
import { h } from "../ui/dom.js";
import { noun, plural } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { listbox } from "../ui/listbox.js";

const SUGGESTED = 20;
const TYPING_MS = 150;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** @param {Entity} entity @param {Setting} setting @returns {Control} */
export function picker(entity, setting) {
  const input = h("input", { placeholder: `Search ${plural(noun(entity.name))}` });
  const list = listbox(input);
  /** @type {unknown} */
  let chosen = null;
  let [latest, timer] = [0, 0];

  /** @param {unknown} id @param {string} label */
  function choose(id, label) {
    [chosen, input.value] = [id, label];
    close();
    input.dispatchEvent(new Event("change", { bubbles: true }));
  }

  function close() {
    latest++;
    clearTimeout(timer);
    list.hide();
  }

  async function suggest() {
    const [turn, typed] = [++latest, chosen == null ? input.value.trim() : ""];
    try {
      const records = await find(entity, typed, setting.tenant?.());
      const suggestions = records.map((record) => {
        const text = labelOf(entity, record);
        return { text, hint: hintOf(entity, record), choose: () => choose(record[entity.key[0]], text) };
      });
      if (turn === latest) list.show(suggestions, "Nothing matches.");
    } catch (error) {
      if (turn === latest) list.show([], sentence(error));
    }
  }

  input.addEventListener("input", () => {
    chosen = null;
    close();
    timer = setTimeout(suggest, TYPING_MS);
  });
  input.addEventListener("click", suggest);
  input.addEventListener("blur", close);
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
      const typed = input.value.trim();
      if (chosen != null || !typed) return chosen;
      if (couldBeKey(entity, typed)) return typed;
      throw new Error("Choose one from the list, or give its id.");
    },
    write(id) {
      [chosen, input.value] = [id ?? null, id == null ? "" : plainLabel(entity.name, id)];
      if (id != null) withLabel(entity.name, id, (label) => chosen === id && (input.value = label));
    },
  };
}

/** @param {Entity} entity @param {string} typed */
function couldBeKey(entity, typed) {
  const type = fieldNamed(entity, entity.key[0])?.type;
  if (type === "uuid") return UUID.test(typed);
  return type === "text" || new RegExp(`^-?\\d{1,${type === "i16" ? 4 : type === "i32" ? 9 : 15}}$`).test(typed);
}

/**
 * The record with that id, then those with that text.
 * @param {Entity} entity @param {string} typed @param {unknown} tenant @returns {Promise<Values[]>}
 */
async function find(entity, typed, tenant) {
  const label = labelField(entity);
  const within = isPerTenant(entity) && tenant ? { tenant_id: tenant } : {};
  const sort = label && label.type !== "file" ? [label.name] : undefined;
  /** @param {Values} filter @param {string} [search] */
  const list = (filter, search) =>
    call("list_records", {
      entity: entity.name,
      filter: { ...within, ...filter },
      ...(search ? { search } : { sort }),
      limit: SUGGESTED,
    });
  const asked = [];
  if (!typed) asked.push(list({}));
  if (typed && couldBeKey(entity, typed)) asked.push(list({ [entity.key[0]]: typed }));
  if (typed && entity.fields.some((field) => field.search)) asked.push(list({}, typed));
  else if (typed && label?.type === "text") asked.push(list({ [label.name]: { contains: typed } }));
  const records = (await Promise.all(asked)).flatMap((page) => page.records);
  return [...new Map(records.map((record) => [idOf(entity, record), record])).values()];
}

/** Tells apart records that have the same label. @param {Entity} entity @param {Values} record */
function hintOf(entity, record) {
  const other = entity.fields.find((field) => field.search && !field.label && record[field.name]);
  const key = record[entity.key[0]];
  return [other && record[other.name].slice(0, 40), typeof key === "number" && `#${key}`].filter(Boolean).join(" · ");
}
