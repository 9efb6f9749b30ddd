// Finds the records that a typed text may mean, and what tells them apart.

/** @import { Entity, Field, Values } from "../data/types.js" */
import { call } from "../data/api.js";
import { fieldNamed, idOf } from "../data/catalog.js";
import { findLabel, labelFields, labelOf } from "../data/labels.js";
import { isPerTenant } from "../data/tenants.js";

const MOST_SPLITS = 4;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** @param {Entity} entity @param {string} typed */
export function couldBeKey(entity, typed) {
  const type = fieldNamed(entity, entity.key[0])?.type;
  if (type === "uuid") return UUID.test(typed);
  return type === "text" || new RegExp(`^-?\\d{1,${type === "i16" ? 4 : type === "i32" ? 9 : 15}}$`).test(typed);
}

/** Only a tenant's members can read its records. @param {Entity} entity @param {unknown} tenant_id */
function ofTenant(entity, tenant_id) {
  if (isPerTenant(entity)) return { tenant_id };
  return entity.relations.some(({ name, entity: far }) => name === "memberships" && far === "membership") &&
    entity.name === "user"
    ? { memberships: { some: { tenant_id } } }
    : {};
}

/** A filter for each way in which the words can begin the first two label fields. @param {Field[]} labels @param {string} typed */
function splitAmong([first, second, third], typed) {
  if (first?.type !== "text" || second?.type !== "text") return [];
  const words = typed.split(/\s+/);
  return words.slice(1, MOST_SPLITS + 1).map((next, at) => ({
    [first.name]: { starts_with: words.slice(0, at + 1).join(" ") },
    [second.name]: { starts_with: third ? next : words.slice(at + 1).join(" ") },
  }));
}

/**
 * The records of just that name, the one with that id, and then others with that text.
 * @param {Entity} entity @param {string} typed @param {unknown} tenant @param {number} limit
 * @returns {Promise<{ records: Values[], exact: Values[], hasMore: boolean }>}
 */
export async function candidates(entity, typed, tenant, limit) {
  const labels = labelFields(entity).filter(({ type }) => type !== "file");
  const [label, within] = [labels.at(0), tenant ? ofTenant(entity, tenant) : {}];
  const sort = label && labels.map(({ name }) => name);
  /** @param {Values} filter @param {string} [search] */
  const list = (filter, search) =>
    call("list_records", {
      entity: entity.name,
      filter: { ...within, ...filter },
      ...(search ? { search } : { sort }),
      limit,
    });
  const asked = [];
  if (!typed) asked.push(list({}));
  if (typed && couldBeKey(entity, typed)) asked.push(list({ [entity.key[0]]: typed }));
  // In this order a whole name comes before those that go on.
  if (typed && label?.type === "text") asked.push(list({ [label.name]: { starts_with: typed } }));
  asked.push(...splitAmong(labels, typed).map((filter) => list(filter)));
  if (typed && entity.fields.some((field) => field.search)) asked.push(list({}, typed));
  else if (typed && label?.type === "text") asked.push(list({ [label.name]: { contains: typed } }));
  const pages = await Promise.all(asked);
  /** @type {Values[]} */
  const found = pages.flatMap((page) => page.records);
  const named = found.filter((record) => labelOf(entity, record).toLowerCase() === typed.toLowerCase());
  const keyed = found.filter((record) => idOf(entity, record).toLowerCase() === typed.toLowerCase());
  /** @param {Values[]} records */
  const distinct = (records) => [...new Map(records.map((record) => [idOf(entity, record), record])).values()];
  const [exact, all] = [distinct([...named, ...keyed]), distinct([...named, ...keyed, ...found])];
  return { records: all.slice(0, limit), exact, hasMore: all.length > limit || pages.some((page) => page.next_cursor) };
}

/** Tells apart records that have the same label. @param {Entity} entity @param {Values} record */
export async function contextOf(entity, record) {
  const given = entity.fields.filter(({ name, label }) => !label && name !== "tenant_id" && record[name] != null);
  const references = given.filter((field) => field.references).slice(0, 1);
  const related = await Promise.all(references.map(({ name, references = "" }) => findLabel(references, record[name])));
  const [other, key] = [given.find((field) => field.search), record[entity.key[0]]];
  const parts = [...related, other && record[other.name]].filter(Boolean).map((text) => text.slice(0, 40));
  return [...parts, ...(typeof key === "number" ? [`#${key}`] : [])].join(" · ");
}
