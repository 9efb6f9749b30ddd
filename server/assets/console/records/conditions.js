// Takes a filter apart into conditions that a person can read and change one by one, and joins them again.

/** @import { Entity, Field, Values } from "../data/types.js" */
import { fieldAt } from "../data/catalog.js";
import { isObject } from "../ui/result.js";

/** @typedef {{ path: string, field: Field, operator: string, value: unknown }} Comparison */

const EQUALITY = { eq: "is", ne: "is not" };
const TEXT = { contains: "contains", ...EQUALITY, starts_with: "starts with", ends_with: "ends with" };
const AMOUNTS = { ...EQUALITY, gt: "is more than", gte: "is at least", lt: "is less than", lte: "is at most" };
const TIMES = { gte: "is on or after", gt: "is after", lt: "is before", lte: "is on or before", ...EQUALITY };

/**
 * The operators that suit a field, with their words. `empty` and `present` stand for `is_null`.
 * @param {Field} field
 */
export function operatorsFor({ type, references, nullable }) {
  /** @type {Record<string, Record<string, string>>} */
  const byType = {
    ...{ text: TEXT, date: TIMES, timestamp: TIMES, local_timestamp: TIMES, decimal: AMOUNTS, numeric: AMOUNTS },
    ...{ i16: AMOUNTS, i32: AMOUNTS, i64: AMOUNTS, f64: AMOUNTS },
    ...{ bool: { eq: "is" }, list: { contains: "contains" }, json: {}, file: {} },
  };
  const own = (!references && byType[type]) || EQUALITY;
  return /** @type {Record<string, string>} */ (
    nullable ? { ...own, empty: "is empty", present: "is not empty" } : own
  );
}

/** The parts that must all hold, each a filter with one member. @param {Values} [filter] @returns {Values[]} */
export function split(filter = {}) {
  return Object.entries(filter).flatMap(([path, test]) => {
    if (path === "and" && Array.isArray(test) && test.every(isObject)) return test.flatMap((part) => split(part));
    if (path === "not" || !isObject(test) || Object.keys(test).length < 2) return [{ [path]: test }];
    return Object.entries(test).map(([operator, value]) => ({ [path]: { [operator]: value } }));
  });
}

/** @param {Values[]} parts @returns {Values | undefined} */
export function join(parts) {
  if (!parts.length) return undefined;
  const merged = Object.assign({}, ...parts);
  return Object.keys(merged).length === parts.flatMap(Object.keys).length ? merged : { and: parts };
}

/**
 * A part as one comparison, if it is that simple.
 * @param {Entity} entity @param {Values} part @returns {Comparison | undefined}
 */
export function comparisonOf(entity, part) {
  const [[path, test]] = Object.entries(part);
  const field = fieldAt(entity, path);
  let [operator, value] = (isObject(test) && Object.entries(test)[0]) || ["eq", test];
  if (operator === "is_null") [operator, value] = [value ? "empty" : "present", undefined];
  if (value === null && operator in EQUALITY) [operator, value] = [operator === "eq" ? "empty" : "present", undefined];
  const simple = field && Object.hasOwn(operatorsFor(field), operator) && typeof value !== "object";
  return simple ? { path, field, operator, value } : undefined;
}

/** @param {string} path @param {string} operator @param {unknown} value @returns {Values} */
export function partOf(path, operator, value) {
  if (!takesValue(operator)) return { [path]: { is_null: operator === "empty" } };
  return { [path]: operator === "eq" ? value : { [operator]: value } };
}

/** @param {string} operator */
export const takesValue = (operator) => !["empty", "present"].includes(operator);
