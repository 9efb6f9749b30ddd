// Names records. The names that one page needs are fetched together, in one call for each entity.

/** @import { Entity, Values } from "./types.js" */
import { words } from "../ui/format.js";
import { call } from "./api.js";
import { entityNamed, hasOpaqueKey, idOf, may } from "./catalog.js";

const LONGEST = 80;
const IDS_IN_ONE_CALL = 1000;

/** @type {Map<string, { ids: Set<string>, found: Promise<Map<string, string>> }>} */
const gathering = new Map();
/** @type {Set<Promise<unknown>>} */
const unanswered = new Set();

/** The declared labels. A UUID says nothing to a person, so some required text or file stands in for it. */
export function labelFields(/** @type {Entity} */ entity) {
  const declared = entity.fields.filter((field) => field.label);
  if (declared.length || !hasOpaqueKey(entity)) return declared;
  return entity.fields.filter((field) => !field.nullable && ["text", "file"].includes(field.type)).slice(0, 1);
}

export const labelField = (/** @type {Entity} */ entity) => labelFields(entity).at(0);

/**
 * A name made of the id alone. UUIDs of one moment differ only at the end.
 * @param {string} entity @param {unknown} id
 */
export const plainLabel = (entity, id) =>
  `${words(entity)} ${String(id).replace(/\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{6}/g, "…")}`;

/** @param {Entity} entity @param {Values} record @param {string} id */
export function labelOf(entity, record, id = idOf(entity, record)) {
  const values = labelFields(entity).map(({ name }) => record[name]?.name ?? record[name]);
  const text = values
    .filter((value) => value != null)
    .join(" ")
    .trim();
  return text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text || plainLabel(entity.name, id);
}

/**
 * A record's label, or nothing where the person cannot see that record.
 * @param {string} name @param {unknown} id @returns {Promise<string | undefined>}
 */
async function findLabel(name, id) {
  const entity = entityNamed(name);
  if (!entity || !may(entity, "read")) return undefined;
  if (entity.key.length > 1) return plainLabel(name, id);
  let batch = gathering.get(name);
  if (!batch || batch.ids.size === IDS_IN_ONE_CALL) {
    const ids = new Set();
    const found = Promise.resolve().then(() => fetchLabels(entity, ids));
    gathering.set(name, (batch = { ids, found }));
  }
  batch.ids.add(String(id));
  return (await batch.found).get(String(id));
}

/**
 * Calls `show` with a record's label, if the person can see that record.
 * @param {string} entity @param {unknown} id @param {(label: string) => void} show
 */
export function withLabel(entity, id, show) {
  const shown = findLabel(entity, id).then((label) => {
    unanswered.delete(shown);
    if (label) show(label);
  });
  unanswered.add(shown);
}

/** @param {Entity} entity @param {Set<string>} ids @returns {Promise<Map<string, string>>} */
async function fetchLabels(entity, ids) {
  gathering.delete(entity.name);
  const [key] = entity.key;
  const fields = [key, ...labelFields(entity).map(({ name }) => name)];
  const query = { entity: entity.name, filter: { [key]: { in: [...ids] } }, fields };
  const deleted = entity.soft_delete ? "include" : undefined;
  // A page is still of use with ids in place of names.
  const { records } = await call("list_records", { ...query, deleted, limit: ids.size }).catch(() => ({ records: [] }));
  return new Map(records.map((/** @type {Values} */ record) => [idOf(entity, record), labelOf(entity, record)]));
}

/**
 * Waits until the references in some content have their names, so that it does not shift once it is shown.
 * @template T @param {T} content
 */
export async function labelled(content) {
  await Promise.all(unanswered);
  return content;
}
