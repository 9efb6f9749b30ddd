// Shows what a change did or would do: each record, with its values before and after.

/** @import { Field, Write } from "../data/types.js" */
import { entityNamed, fieldNamed, isBookkeeping } from "../data/catalog.js";
import { labelField, labelOf, plainLabel } from "../data/labels.js";
import { reference, valueView } from "../fields/value.js";
import { button } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { caption, counted, noun, number, words } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { badge, disclosure, facts, faint } from "../ui/page.js";

const IN_ONE_GO = 50;
/** @type {Record<string, { done: string, tone: string }>} */
const ACTIONS = {
  create: { done: "Created", tone: "good" },
  update: { done: "Updated", tone: "info" },
  delete: { done: "Deleted", tone: "bad" },
  restore: { done: "Restored", tone: "good" },
  purge: { done: "Erased", tone: "bad" },
};

/** "create 1 order, update 2 items" @param {Write[]} writes */
export function tally(writes) {
  const kinds = Map.groupBy(writes, ({ action, entity }) => `${action} ${entity}`);
  return [...kinds.values()].map((same) => `${same[0].action} ${counted(same.length, same[0].entity)}`).join(", ");
}

/** What a dry run answered. @param {Write[]} writes */
export function previewView(writes) {
  if (!writes.length) return h("p", {}, "This would change no record that you can see.");
  return [h("p", {}, `This would ${tally(writes)}.`), h("div", { class: "preview" }, writesView(writes, true, 10))];
}

/** @param {Write[]} writes @param {boolean} planned Whether they are yet to be made. @param {number} first */
export function writesView(writes, planned, first) {
  const list = h("ul", { class: "writes", tabindex: -1 });
  const open = planned && writes.length <= 3;
  const more = button("", () => (show(IN_ONE_GO), list.focus({ preventScroll: true })), { look: "quiet" });
  /** @param {number} count */
  function show(count) {
    const at = list.childElementCount;
    list.append(...writes.slice(at, at + count).map((write) => writeView(write, planned, open)));
    const left = writes.length - list.childElementCount;
    [more.textContent, more.hidden] = [`${number(left)} more`, !left];
  }
  show(writes.length === first + 1 ? writes.length : first);
  return [list, more];
}

/** @param {Write} write @param {boolean} planned @param {boolean} open */
function writeView(write, planned, open) {
  const { entity: name, id, action, before, after, transition, secrets = [], erased } = write;
  const entity = entityNamed(name);
  const label = entity ? labelOf(entity, after ?? before ?? {}, id) : plainLabel(name, id);
  const record = planned && action === "create" ? label : reference(name, id, label);
  const title = [
    badge(planned ? words(action) : (ACTIONS[action]?.done ?? words(action)), ACTIONS[action]?.tone),
    h("span", {}, entity && labelField(entity) && faint(noun(name), " "), record),
    transition && faint(`by “${noun(transition)}”`),
    erased && faint("Its values have been erased."),
  ];
  const values = valuesView(write, secrets);
  if (action === "update" || !values) return h("li", {}, h("div", { class: "write-title" }, title), values);
  const folded = disclosure("Values", values);
  folded.open = open && action === "create";
  return h("li", {}, h("div", { class: "write-title" }, title), folded);
}

/** @param {Write} write @param {string[]} secrets */
function valuesView({ entity: name, action, before, after }, secrets) {
  const entity = entityNamed(name);
  const values = { ...before, ...after };
  const rows = Object.keys(values).flatMap((key) => {
    const field = fieldNamed(entity, key);
    if (field && isBookkeeping(field)) return [];
    if (action === "update") return [fact(key, field, difference(field, before?.[key], after?.[key]))];
    const isOwnKey = entity?.key.includes(key) && !field?.references;
    return values[key] == null || isOwnKey ? [] : [fact(key, field, valueView(field, values[key]))];
  });
  rows.push(...secrets.map((key) => fact(key, undefined, faint("A secret was written."))));
  return rows.length ? facts(rows) : null;
}

/** @template T @param {string} key @param {Field | undefined} field @param {T} view @returns {[string, T]} */
const fact = (key, field, view) => [caption(key, field), view];

/** @param {Field | undefined} field @param {unknown} before @param {unknown} after */
export function difference(field, before, after) {
  /** @param {"del" | "ins"} tag @param {unknown} value */
  const side = (tag, value) => h(tag, { class: value == null && "nothing" }, valueView(field, value));
  const becomes = [icon("right"), h("span", { class: "unseen" }, " becomes ")];
  return h("span", { class: "difference" }, side("del", before), becomes, side("ins", after));
}
