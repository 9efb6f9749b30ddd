// Records in a chat: a table that pages and sorts, and a card for one.

/** @import { Entity, Field, Values } from "../data/types.js" */
import { call, sentence } from "../data/api.js";
import { fieldAt, hasOpaqueKey, isBookkeeping } from "../data/catalog.js";
import { labelField, labelled, labelOf } from "../data/labels.js";
import { valueView } from "../fields/value.js";
import { grid } from "../records/grid.js";
import { button } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { caption, counted, noun } from "../ui/format.js";
import { card, empty, facts, faint, notice, padded } from "../ui/page.js";
import { isObject } from "../ui/result.js";
import { describeAlong } from "./entities.js";

/** Models send a list of names as text too. @param {unknown} names @returns {string[]} */
export function listOf(names) {
  if (typeof names !== "string") return Array.isArray(names) ? names : [];
  return names.startsWith("[") ? JSON.parse(names) : names.split(",").flatMap((name) => name.trim() || []);
}

/** A related record's values come under their paths. @param {Entity} entity @param {Values} record @returns {Values} */
function flattened(entity, record, path = "") {
  const members = Object.entries(record).flatMap(([name, value]) => {
    const isRelated = isObject(value) && !fieldAt(entity, path + name);
    return isRelated ? Object.entries(flattened(entity, value, `${path}${name}.`)) : [[path + name, value]];
  });
  return Object.fromEntries(members.filter(([name]) => !/(^|\.)_/.test(name)));
}

/** @param {Entity} entity @param {Values[]} found @param {string[]} asked The fields that the call has named. */
async function tabulate(entity, found, asked) {
  /** @param {Values} record */
  const names = (record) => Object.keys(flattened(entity, record));
  await describeAlong(entity, [...new Set(found.flatMap(names))]);
  const records = found.map((record) => flattened(entity, record));
  const paths = [...new Set(records.flatMap(Object.keys))];
  /** @param {string} path @returns {Field} */
  function columnAt(path) {
    const field = fieldAt(entity, path);
    if (field) return path.includes(".") ? { ...field, name: path, label: false } : field;
    return { name: path, type: records.some((record) => Array.isArray(record[path])) ? "object" : "text" };
  }
  /** @param {Field} field */
  function isShown(field) {
    const isBareId = hasOpaqueKey(entity) && entity.key.includes(field.name) && paths.length > 1;
    const hasParts = paths.some((path) => path.startsWith(`${field.name}.`));
    const isNoise = isBookkeeping(field) || isBareId || field.name === "tenant_id" || /\.(\w+_)?id$/.test(field.name);
    return !hasParts && (asked.includes(field.name) || !isNoise);
  }
  return { records, columns: paths.map(columnAt).filter(isShown) };
}

/** @param {Entity} entity @param {Values} args @param {Values} first The page that the model has got. */
export async function recordsView(entity, args, first) {
  const [node, problem] = [h("div"), h("div")];
  /** @param {Values} query @param {Values} page @param {unknown[]} trail The cursors of the pages before it. */
  async function show(query, page, trail) {
    /** @param {Values} changes @param {unknown[]} behind */
    async function go(changes, behind) {
      const next = { ...query, ...changes };
      try {
        await show(next, await call("list_records", next), behind);
        fill(problem);
      } catch (error) {
        fill(problem, notice("problem", sentence(error)));
      }
    }
    const { records, columns } = await tabulate(entity, page.records, listOf(args.fields));
    const sorting = { keys: listOf(query.sort), by: (/** @type {string[]} */ sort) => go({ sort, cursor: null }, []) };
    const [back, forward] = [
      button("Previous page", () => go({ cursor: trail.at(-1) }, trail.slice(0, -1)), { icon: "left", bare: true }),
      button("Next page", () => go({ cursor: page.next_cursor }, [...trail, query.cursor]), {
        icon: "right",
        bare: true,
      }),
    ];
    [back.disabled, forward.disabled] = [!query.cursor, !page.next_cursor];
    const count =
      page.total == null ? `${counted(records.length, entity.name)} shown` : counted(page.total, entity.name);
    const pager = h("footer", { class: "pager" }, faint(count), h("div", { class: "actions" }, back, forward));
    const body = records.length
      ? [grid(entity, columns, records, { sorting }), pager]
      : empty("search", "No record matches", null);
    fill(node, await labelled(card(null, body)));
  }
  await show(args, first, []);
  return [problem, node];
}

/** @param {Entity} entity @param {Values} args @param {Values} found */
export async function recordView(entity, args, found) {
  const { records, columns } = await tabulate(entity, [found], listOf(args.fields));
  const [record] = records;
  /** @param {Field} field @returns {[string, import("../ui/dom.js").Content]} */
  const fact = (field) => [caption(field.name, field), valueView(field, record[field.name])];
  const title = [labelField(entity) && faint(noun(entity.name), " "), labelOf(entity, record)];
  return card(title, padded(facts(columns.map(fact))));
}
