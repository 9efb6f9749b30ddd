// The first rows of a file as they will be read, with the field of each column to change.

import { h, select } from "../ui/dom.js";
import { noun, words } from "../ui/format.js";
import { scrollingTable } from "../ui/page.js";

/**
 * @typedef {object} Sample
 * @property {{ heading: string, field: string | null, unknown: boolean }[]} columns
 * @property {{ row: number, cells: string[] }[]} rows
 * @property {string[]} fields
 */

const UNDECIDED = "?";

/** `artist.name` is "Artist, by name". @param {string} field */
function captionOf(field) {
  const [name, by] = field.split(".");
  return by ? `${words(name)}, by ${noun(by)}` : words(name);
}

/**
 * @param {Sample | undefined} sample
 * @param {(column: string, field: string) => void} onMap It gets an empty field for a column to leave out.
 */
export function sampleView(sample, onMap) {
  if (!sample?.rows.length) return null;
  const { columns, rows, fields } = sample;
  const head = columns.map(({ heading, field, unknown }, at) => {
    const names = field && !fields.includes(field) ? [...fields, field] : fields;
    /** @type {[string, string][]} */
    const choices = [
      ["", "Leave out"],
      ...names.map((name) => /** @type {[string, string]} */ ([name, captionOf(name)])),
    ];
    if (unknown) choices.unshift([UNDECIDED, "Choose a field"]);
    const isTwice = columns.some((other, place) => place !== at && other.heading === heading);
    const control = select(choices, unknown ? UNDECIDED : (field ?? ""), {
      "aria-label": `Field for ${heading}`,
      "aria-invalid": unknown && "true",
      onchange: () => onMap(isTwice ? `#${at + 1}` : heading, control.value),
    });
    return h("th", {}, h("div", {}, heading), control);
  });
  const body = rows.map(({ cells }) =>
    h(
      "tr",
      {},
      columns.map(({ field }, at) => h("td", { class: !field && "left-out" }, cells[at])),
    ),
  );
  return h("section", { class: "inset sample", "aria-label": "The first rows" }, scrollingTable(head, body));
}
