// The entities and operations that this person may use, and what follows from their descriptions.

/** @import { Boot, Entity, Field, Operation, Values } from "./types.js" */
import { request } from "./api.js";

const BUILT_IN = ["user", "tenant", "membership", "invitation", "run"];
const BOOKKEEPING = ["version", "created_at", "updated_at", "deleted_at"];

export const boot = /** @type {Boot} */ (/** @type {unknown} */ ({ entities: [], operations: [] }));

/** @param {Entity} entity As `get_entity_meta` gives it. */
export function addEntity(entity) {
  for (const field of entity.fields) {
    const digest = entity.existing && field.name === "version";
    Object.assign(field, { digest, kept: entity.existing ? digest : BOOKKEEPING.includes(field.name) });
  }
  boot.entities.push(entity);
}

export async function loadCatalog() {
  const loaded = await request("/console/api/boot");
  Object.assign(boot, loaded, { entities: [] });
  loaded.entities.forEach(addEntity);
  // Roles are stored as text, but only the declared ones are accepted.
  const [global, tenant] = [fieldNamed(entityNamed("user"), "roles"), fieldNamed(entityNamed("membership"), "role")];
  if (global) global.items = { type: "string", enum: boot.roles.global };
  if (tenant) Object.assign(tenant, { type: "enum", enum: boot.roles.tenant });
}

/** @param {string | undefined} name */
export const entityNamed = (name) => boot.entities.find((entity) => entity.name === name);

/** @param {string} name */
export const operationNamed = (name) => boot.operations.find((operation) => operation.name === name);

/** @param {Entity | undefined} entity @param {string} name */
export const fieldNamed = (entity, name) => entity && allFields(entity).find((field) => field.name === name);

/** The stored fields, then the computed ones. @param {Entity} entity */
export const allFields = (entity) => [...entity.fields, ...(entity.computed_fields ?? [])];

/** The names to put in `expand`. @param {Entity} entity @param {Field[]} fields */
export const computedAmong = (entity, fields) =>
  fields.filter((field) => entity.computed_fields?.includes(field)).map(({ name }) => name);

/**
 * Whether the person may do this to some record of the entity.
 * @param {Entity | undefined} entity @param {string} action
 */
export const may = (entity, action) => entity?.actions.includes(action) ?? false;

/** @param {Entity} entity */
export const isBuiltIn = (entity) => BUILT_IN.includes(entity.name);

/** The application's own entities, by module. */
export const modules = () =>
  Map.groupBy(
    boot.entities.filter((each) => !isBuiltIn(each)),
    (each) => each.module,
  );

export const ownOperations = () => boot.operations.filter((operation) => !operation.builtin);

/** @param {Operation | undefined} operation */
export const canPreview = (operation) =>
  Boolean(operation?.input.properties?.dry_run && !operation.outside_effects && !operation.background);

/**
 * The arguments with which a write goes ahead, once the person has agreed.
 * @param {string} name @param {Values} args
 */
export const confirmed = (name, args) => (operationNamed(name)?.takes_confirm ? { ...args, confirm: true } : args);

/** @param {Field} field */
export const isBookkeeping = (field) => Boolean(field.kept);

/** @param {Entity} entity @param {Values} record */
export const isBinned = (entity, record) => entity.soft_delete && Boolean(record.deleted_at);

/** Whether it is an amount, as opposed to a number that only identifies. @param {Field} field */
export const isAmount = (field) =>
  ["i16", "i32", "i64", "f64", "decimal", "numeric"].includes(field.type) &&
  !field.references &&
  !/(^|_)id$/.test(field.name);

/** Whether records can be sorted and grouped by it. @param {Field} field */
export const isScalar = (field) => !field.digest && !["list", "json", "secret", "file", "object"].includes(field.type);

/** @param {Entity} entity @param {Field} field */
export const isGeneratedKey = (entity, field) =>
  entity.key.length === 1 && entity.key[0] === field.name && !field.required && !field.references;

/** @param {Entity} entity */
export const hasOpaqueKey = (entity) => entity.key.length === 1 && fieldNamed(entity, entity.key[0])?.type === "uuid";

/** @param {Entity} entity @param {"create" | "update"} action */
export const writableFields = (entity, action) =>
  entity.fields.filter((field) => field.writable?.includes(action) && !isGeneratedKey(entity, field));

/** @param {Entity} entity @param {Values} record */
export function idOf(entity, record) {
  const parts = entity.key.map((name) => String(record[name]));
  return parts.length === 1 ? parts[0] : parts.map(encodeURIComponent).join(",");
}

/** The relation whose reference a field holds. @param {Entity} entity @param {Field} field */
export const relationOf = (entity, field) =>
  entity.relations.find((relation) => relation.field === field.name && !relation.on_delete && !relation.pairs);

/**
 * The field at the end of a path such as `a.b.c`, if the path leads to one.
 * @param {Entity | undefined} entity @param {string} path @returns {Field | undefined}
 */
export function fieldAt(entity, path) {
  const [first, ...rest] = path.split(".");
  if (!rest.length) return fieldNamed(entity, first);
  return fieldAt(entityNamed(entity?.relations.find(({ name }) => name === first)?.entity), rest.join("."));
}

/** The entity's own fields, then those that are one relation away. @param {Entity} entity */
export function reachableFields(entity) {
  const near = allFields(entity)
    .filter((field) => !field.digest)
    .map((field) => ({ path: field.name, field }));
  const far = entity.relations
    .filter((relation) => !relation.many)
    .flatMap((relation) => {
      const target = entityNamed(relation.entity);
      const fields = target?.fields.filter((field) => !isBookkeeping(field) && !target.key.includes(field.name)) ?? [];
      return fields.map((field) => ({ path: `${relation.name}.${field.name}`, field }));
    });
  return [...near, ...far];
}
