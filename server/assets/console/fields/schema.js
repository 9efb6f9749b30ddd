// Reads a JSON Schema as fields, so that an operation's arguments get the same form as a record.

/** @import { Field, Operation, Values } from "../data/types.js" */
/** The console supplies these itself. */
const CONTROLS = ["confirm", "dry_run", "idempotency_key"];
/** @type {Record<string, string>} */
const TYPES = { integer: "i64", number: "f64", boolean: "bool", array: "list", string: "text" };
/** @type {Record<string, string>} */
const FORMATS = { uuid: "uuid", date: "date", "date-time": "timestamp" };

/** @param {Operation} operation */
export function argumentFields(operation) {
  return membersOf(operation.input).filter(({ name }) => !CONTROLS.includes(name));
}

/** @param {Values} schema @returns {Field[]} */
function membersOf({ properties = {}, required = [] }) {
  return Object.entries(properties).map(([name, member]) => ({
    ...schemaField(name, member),
    required: required.includes(name),
  }));
}

/** @param {string} name @param {Values} given @returns {Field} */
export function schemaField(name, given) {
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
    members: type === "object" ? membersOf(schema) : undefined,
    references: schema["x-references"],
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
