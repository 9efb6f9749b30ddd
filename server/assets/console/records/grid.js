// A table of records. A row opens its record, and a heading sorts.

/** @import { Entity, Field, Values } from "../data/types.js" */
/** @import { Content } from "../ui/dom.js" */
import { entityNamed, hasOpaqueKey, idOf, isAmount, isBinned, isScalar, relationOf } from "../data/catalog.js";
import { labelField, labelFields, labelOf } from "../data/labels.js";
import { valueView } from "../fields/value.js";
import { recordUrl } from "../shell/urls.js";
import { linkButton } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { caption } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { scrollingTable } from "../ui/page.js";

const LONGEST_CELL = 200;

/**
 * @typedef {object} Extras
 * @property {{ keys: string[], isUsual?: boolean, by: (keys: string[]) => unknown }} [sorting]
 * @property {{ all: Content, one: (id: string, label: string) => Content }} [selecting]
 * @property {(record: Values) => Content} [actions]
 */

/** @param {Entity} entity @param {Field[]} columns @param {Values[]} records @param {Extras} extras */
export function grid(entity, columns, records, { sorting, selecting, actions } = {}) {
  // A record without a key has no page.
  const opens = entity.key.length > 0;
  const named = columns.find((field) => opens && field === labelField(entity));
  const linked = named ?? columns.find((field) => entity.key.includes(field.name) && !field.references);
  const head = [
    selecting && h("th", { class: "select" }, selecting.all),
    columns.map((field) => columnHead(entity, field, sorting)),
    h("th", { class: "row-actions" }, h("span", { class: "unseen" }, "Actions")),
  ];
  const rows = records.map((record) => {
    const [id, label] = [idOf(entity, record), labelOf(entity, record)];
    const href = recordUrl(entity.name, id);
    const cells = columns.map((field) => {
      const value = record[field.name];
      if (field !== linked) return h("td", { class: lookOf(entity, field) }, valueView(field, shortened(value)));
      // The other parts of a label have their own columns.
      const isPart = named && labelFields(entity).length > 1 && value;
      const text = !isPart && (named || hasOpaqueKey(entity)) ? label : value;
      return h("td", { class: lookOf(entity, field) }, h("a", { class: "row-link", href }, text));
    });
    if (!opens) return h("tr", {}, cells, h("td", { class: "row-actions" }));
    const open = linkButton(`Open ${label}`, href, { icon: "right", look: "quiet", bare: true });
    if (linked) [open.tabIndex, open.ariaHidden] = [-1, "true"];
    const last = h("td", { class: "row-actions" }, actions?.(record), open);
    const box = selecting && h("td", { class: "select" }, selecting.one(id, label));
    /** @param {MouseEvent} event */
    function onclick({ target }) {
      const onControl = target instanceof Element && target.closest("a, button, .select");
      if (!onControl && getSelection()?.isCollapsed !== false) open.click();
    }
    return h("tr", { class: isBinned(entity, record) ? "opens binned" : "opens", onclick }, box, cells, last);
  });
  return scrollingTable(head, rows);
}

/** @param {unknown} value */
const shortened = (value) => (typeof value === "string" ? value.slice(0, LONGEST_CELL) : value);

/** @param {Entity} entity @param {Field} field */
function lookOf(entity, field) {
  if (isAmount(field)) return "numeric";
  return entity.key.includes(field.name) && !field.references && field !== labelField(entity) ? "key" : null;
}

/** A reference sorts by the label that it shows. @param {Entity} entity @param {Field} field */
function sortPath(entity, field) {
  const [relation, target] = [relationOf(entity, field), entityNamed(field.references)];
  const label = target && labelField(target);
  return relation && label && isScalar(label) ? `${relation.name}.${label.name}` : field.name;
}

/** @param {Entity} entity @param {Field} field @param {Extras["sorting"]} sorting */
function columnHead(entity, field, sorting) {
  const look = { class: lookOf(entity, field), scope: "col", title: field.description };
  const text = field.name === `${entity.name}_id` && !field.references ? "ID" : caption(field.name, field);
  if (!sorting || !isScalar(field)) return h("th", look, text);
  const path = sortPath(entity, field);
  const [up, down] = [sorting.keys[0] === path, sorting.keys[0] === `-${path}`];
  const onclick = () => sorting.by(down && !sorting.isUsual ? [] : [up ? `-${path}` : path]);
  const sorter = h("button", { type: "button", onclick }, text, (up || down) && icon(up ? "up" : "down"));
  return h("th", { ...look, "aria-sort": (up && "ascending") || (down && "descending") }, sorter);
}
