// Writes names, numbers, sizes and times for people, in their browser's locale.

import { h } from "./dom.js";

const ACRONYMS = /\b(id|url|api|mcp|csv|json|cli)\b/g;
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" });
const MONTH = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", timeZone: "UTC" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const EXACT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

/** `unit_price` becomes "Unit price". @param {string} name */
export function words(name) {
  const text = name.replaceAll("_", " ").replace(ACRONYMS, (acronym) => acronym.toUpperCase());
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** A name for the middle of a sentence. @param {string} name */
export const noun = (name) => name.replaceAll("_", " ");

/** The regular English plural. A name that ends in a single s is left alone. @param {string} text */
export function plural(text) {
  if (/[^aeiou]y$/.test(text)) return `${text.slice(0, -1)}ies`;
  if (/(ss|us|x|ch|sh)$/.test(text)) return `${text}es`;
  return text.endsWith("s") ? text : `${text}s`;
}

/** "1 record", "1,200 records". @param {number} count @param {string} name */
export const counted = (count, name) => `${number(count)} ${count === 1 ? noun(name) : plural(noun(name))}`;

/** A reference is called after what it refers to. @param {string} path @param {{ references?: string }} [field] */
export function caption(path, field) {
  return (field?.references ? path.replace(/_id$/, "") : path).split(".").map(words).join(" › ");
}

/** A number that came as a string keeps every digit, and its places. @param {number | string} value */
export function number(value) {
  const places = typeof value === "string" ? (value.split(".")[1]?.length ?? 0) : undefined;
  if ((places ?? 0) > 20) return String(value);
  const format = new Intl.NumberFormat(undefined, { minimumFractionDigits: places, maximumFractionDigits: 20 });
  return format.format(/** @type {number} */ (value));
}

const [GROUP, DECIMAL] = ["group", "decimal"].map(
  (kind) => new Intl.NumberFormat().formatToParts(11111.1).find(({ type }) => type === kind)?.value ?? "",
);

/** A number as an input holds it. @param {number | string} value */
export const typedNumber = (value) => String(value).replace(".", DECIMAL === "," ? "," : ".");

/**
 * A typed number with a point and no grouping. A point is taken in every locale, unless it could group digits.
 * @param {string} typed @param {boolean} isWhole
 */
export function plainNumber(typed, isWhole) {
  const text = typed
    .trim()
    .replace("−", "-")
    .replace(/(?<=\d)[\s'’](?=\d{3})/g, "");
  const [whole, ...fraction] = text.split(DECIMAL);
  const isGrouped = new RegExp(`^-?[1-9]\\d{0,2}([${GROUP}]\\d{2,3})*[${GROUP}]\\d{3}$`).test(whole);
  if (isGrouped && !isWhole && !fraction.length && whole.split(".").length === 2) {
    throw new Error(`Write ${whole.replace(".", "")} or ${typedNumber(whole)}, whichever you mean.`);
  }
  return [isGrouped ? whole.replaceAll(GROUP, "") : whole, ...fraction].join(".");
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), 3);
  return `${number(Number((size / 1024 ** power).toFixed(1)))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** @param {Intl.DateTimeFormat} format @returns {(text: string) => string} */
const through = (format) => (text) => (Number.isNaN(Date.parse(text)) ? text : format.format(new Date(text)));

export const date = through(DATE);
export const month = through(MONTH);
export const clock = through(CLOCK);
export const exactTime = through(EXACT);

/** @param {string} at */
export const time = (at) => h("time", { datetime: at, title: exactTime(at) }, through(MOMENT)(at));

/** A timestamp as a `datetime-local` input holds it. @param {string | null | undefined} at */
export function localTime(at) {
  const moment = new Date(at ?? NaN);
  if (Number.isNaN(moment.getTime())) return "";
  return new Date(moment.getTime() - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}
