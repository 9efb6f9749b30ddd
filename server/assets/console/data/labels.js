// Names records. The names that one page needs are fetched together, in one call for each entity.

/** @import { Entity, Values } from "./types.js" */
import { words } from "../ui/format.js";
import { call, request } from "./api.js";
import { boot, entityNamed, fieldNamed, hasOpaqueKey, idOf, may } from "./catalog.js";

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
  if (entity.name === "membership" && record.user) return String(record.user.email);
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
export async function findLabel(name, id) {
  const entity = entityNamed(name);
  if (!entity || !may(entity, "read")) return undefined;
  if (entity.key.length === 1) return gather(name, id, (ids) => fetchLabels(entity, ids));
  // A record that joins others goes by their names.
  const parts = String(id).split(",").map(decodeURIComponent);
  const targets = entity.key.map((part) => fieldNamed(entity, part)?.references ?? "");
  const labels = await Promise.all(parts.map((part, at) => findLabel(targets[at], part)));
  return labels.some(Boolean) ? labels.map((label, at) => label ?? parts[at]).join(" · ") : plainLabel(name, id);
}

/**
 * @param {string} kind @param {unknown} id
 * @param {(ids: string[]) => Promise<Map<string, string>>} fetchAll For all the ids of that kind that are asked at once.
 */
async function gather(kind, id, fetchAll) {
  let batch = gathering.get(kind);
  if (!batch || batch.ids.size === IDS_IN_ONE_CALL) {
    const ids = new Set();
    const found = Promise.resolve().then(() => {
      gathering.delete(kind);
      // A page is still of use with ids in place of names.
      return fetchAll([...ids]).catch(() => new Map());
    });
    gathering.set(kind, (batch = { ids, found }));
  }
  batch.ids.add(String(id));
  return (await batch.found).get(String(id));
}

/** @param {string[]} ids @returns {Promise<Map<string, string>>} */
const fetchPeople = async (ids) => new Map(Object.entries(await request("/console/api/people", { body: { ids } })));

/**
 * Calls `show` with a record's label, if the person can see that record. A user may have a name although they cannot.
 * @param {string} entity @param {unknown} id @param {(label: string, opens: boolean) => void} show
 */
export function withLabel(entity, id, show) {
  const shown = findLabel(entity, id).then(async (label) => {
    const name = label ?? (entity === "user" && boot.user ? await gather("people", id, fetchPeople) : undefined);
    unanswered.delete(shown);
    if (name) show(name, Boolean(label));
  });
  unanswered.add(shown);
}

/** @param {Entity} entity @param {string[]} ids @returns {Promise<Map<string, string>>} */
async function fetchLabels(entity, ids) {
  const [key] = entity.key;
  const fields = [
    key,
    ...(entity.name === "membership" ? ["user.email"] : labelFields(entity).map(({ name }) => name)),
  ];
  const query = { entity: entity.name, filter: { [key]: { in: ids } }, fields };
  const deleted = entity.soft_delete ? "include" : undefined;
  const { records } = await call("list_records", { ...query, deleted, limit: ids.length });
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
