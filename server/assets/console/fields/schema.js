// Reads a JSON Schema as fields, so that an operation's arguments get the same form as a record.

/** @import { Field, Operation, Values } from "../data/types.js" */
import { boot, entityNamed, fieldNamed, may } from "../data/catalog.js";
import { plural } from "../ui/format.js";

/** The console supplies these itself. */
const CONTROLS = ["confirm", "dry_run", "idempotency_key"];
/** @type {Record<string, string>} */
const TYPES = { integer: "i64", number: "f64", boolean: "bool", array: "list", string: "text" };
/** @type {Record<string, string>} */
const FORMATS = { uuid: "uuid", date: "date", "date-time": "timestamp" };

/** @param {Operation} operation */
export function argumentFields(operation) {
  return membersOf(operation.input, operation).filter(({ name }) => !CONTROLS.includes(name));
}

/** @param {Values} schema @param {Operation} [operation] @returns {Field[]} */
function membersOf({ properties = {}, required = [] }, operation) {
  return Object.entries(properties).map(([name, member]) => ({
    ...schemaField(name, member, operation),
    required: required.includes(name),
  }));
}

/** @param {string} name @param {Values} given @param {Operation} [operation] @returns {Field} */
export function schemaField(name, given, operation) {
  const branches = (given.anyOf ?? []).filter((/** @type {Values} */ branch) => branch.type !== "null");
  const schema = branches.length === 1 ? { ...branches[0], ...given } : given;
  const type = typeOf(schema);
  return {
    ...schema,
    name,
    type,
    required: true,
    scale: schema["x-scale"],
    max_bytes: schema["x-max-bytes"],
    accept: schema["x-accept"],
    members: type === "object" ? membersOf(schema, operation) : undefined,
    references: operation && likelyTarget(name, type, operation),
  };
}

/** @param {Values} schema */
function typeOf(schema) {
  if (schema["x-file"]) return "file";
  if (schema["x-scale"] != null) return "decimal";
  if (schema.writeOnly) return "secret";
  if (schema.enum) return "enum";
  if (schema.properties) return "object";
  return FORMATS[schema.format] ?? TYPES[schema.type] ?? "json";
}

/**
 * An argument declares no reference, so its picker goes by names: the entity that the argument is called after,
 * or else the one that the operation is called after. A picker takes any id, so a wrong guess blocks nothing.
 * @param {string} name @param {string} type @param {Operation} operation
 */
function likelyTarget(name, type, operation) {
  if (!/(^|_)id$/.test(name)) return undefined;
  const within = (/** @type {string} */ word) => `_${operation.name}_`.includes(`_${word}_`);
  const subjects = boot.entities.filter((entity) => within(entity.name) || within(plural(entity.name)));
  const target = entityNamed(name.replace(/_id$/, "")) ?? (subjects.length === 1 ? subjects[0] : undefined);
  const key = target?.key.length === 1 ? fieldNamed(target, target.key[0]) : undefined;
  return may(target, "read") && key?.type.replace("i32", "i64") === type ? target?.name : undefined;
}
