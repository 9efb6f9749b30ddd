// Shows JSON of any shape: an object as a list of facts, and a list of objects as a table.

/** @import { Content } from "./dom.js" */
import { h } from "./dom.js";
import { counted, number, time, words } from "./format.js";
import { facts, faint, table } from "./page.js";

const MOST_ROWS = 200;

/** @param {unknown} value @returns {value is Record<string, unknown>} */
export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {unknown} value */
const isAmount = (value) => typeof value === "number" || (typeof value === "string" && /^-?\d+\.\d+$/.test(value));

/** A name that is not an identifier is data, and is shown as it is. @param {string} name */
const term = (name) => (/^[a-z][a-z0-9_]*$/.test(name) ? words(name) : name);

/** @param {unknown} value @returns {Content} */
export function resultView(value) {
  if (Array.isArray(value)) return listView(value);
  if (isObject(value)) {
    const members = Object.entries(value).filter(([name]) => !["_change_id", "_web_url"].includes(name));
    return members.length ? facts(members.map(([name, member]) => [term(name), resultView(member)])) : faint("Nothing");
  }
  if (value == null) return faint("—");
  if (typeof value === "boolean") return value ? "Yes" : "No";
  // Whole numbers are left as they are: nothing says which of them are ids or years.
  if (typeof value === "number" && !Number.isInteger(value)) return number(value);
  return /^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(String(value)) ? time(String(value)) : String(value);
}

/** @param {unknown[]} items @returns {Content} */
function listView(items) {
  if (!items.length) return faint("None");
  const shown = items.slice(0, MOST_ROWS);
  const rest = items.length > MOST_ROWS && h("p", {}, faint(`And ${counted(items.length - MOST_ROWS, "other")}.`));
  if (!shown.every(isObject))
    return [
      h(
        "ul",
        {},
        shown.map((item) => h("li", {}, resultView(item))),
      ),
      rest,
    ];
  const names = [...new Set(shown.flatMap(Object.keys))];
  const rows = shown.map((item) => names.map((name) => resultView(item[name])));
  return h(
    "div",
    { class: "inset" },
    table(names.map(term), rows, (at) => isAmount(shown[0][names[at]])),
    rest,
  );
}
