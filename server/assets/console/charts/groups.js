// Names the keys of a grouping, such as `a.b` or `at:month`, and their values.

/** @import { Entity, Values } from "../data/types.js" */
/** @import { Content } from "../ui/dom.js" */
import { fieldAt } from "../data/catalog.js";
import { valueView } from "../fields/value.js";
import { caption, date, month, words } from "../ui/format.js";
import { faint } from "../ui/page.js";

/** @typedef {{ entity: Entity, groupBy: string[], measure: string, groups: Values[] }} Chart */

/** @param {Entity} entity @param {string} key */
const fieldOf = (entity, key) => fieldAt(entity, key.split(":")[0]);

/** @param {Entity} entity @param {string} key */
export const isTime = (entity, key) =>
  ["date", "timestamp", "local_timestamp"].includes(fieldOf(entity, key)?.type ?? "");

/** @param {Entity} entity @param {string} key */
export function keyCaption(entity, key) {
  const [path, bucket] = key.split(":");
  return caption(path, fieldOf(entity, key)) + (bucket ? ` (${bucket})` : "");
}

/** @param {Entity} entity @param {string} key @param {any} value @returns {Content} */
export function keyView(entity, key, value) {
  const [field, bucket] = [fieldOf(entity, key), key.split(":")[1]];
  if (value == null) return faint("None");
  if (bucket) return ({ month, day: date }[bucket] ?? String)(value);
  return field?.type === "enum" ? words(value) : valueView(field, value);
}

/** The values of several keys, in a row. @param {Entity} entity @param {string[]} keys @param {Values} group */
export const keysView = (entity, keys, group) =>
  keys.map((key, at) => [at > 0 && " · ", keyView(entity, key, group[key])]);
