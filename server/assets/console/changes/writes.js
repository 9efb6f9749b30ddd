// Shows what a change did or would do: each record, with its values before and after.

/** @import { Field, Rehearsal, Write } from "../data/types.js" */
import { entityNamed, fieldNamed, isAmount, isBookkeeping } from "../data/catalog.js";
import { labelField, labelOf, plainLabel } from "../data/labels.js";
import { reference, valueView } from "../fields/value.js";
import { button } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { caption, counted, noun, number, words } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { badge, disclosure, facts, faint, notice } from "../ui/page.js";

const IN_ONE_GO = 50;
const HIDDEN = Symbol();
/** @type {Record<string, { done: string, tone: string }>} */
const ACTIONS = {
  create: { done: "Created", tone: "good" },
  update: { done: "Updated", tone: "info" },
  delete: { done: "Deleted", tone: "bad" },
  restore: { done: "Restored", tone: "good" },
  purge: { done: "Erased", tone: "bad" },
};

/** @param {string} action */
const verb = (action) => (action === "purge" ? "erase" : action);

/** "create 1 order, update 2 items" @param {Write[]} writes */
export function tally(writes) {
  const kinds = Map.groupBy(writes, ({ action, entity }) => `${action} ${entity}`);
  return [...kinds.values()]
    .map((same) => `${verb(same[0].action)} ${counted(same.length, same[0].entity)}`)
    .join(", ");
}

/** A change that was made, in a few words. @param {Write[]} writes */
export const gist = (writes) =>
  writes.length > 1 ? words(tally(writes)) : [ACTIONS[writes[0].action]?.done, " ", recordName(writes[0], false)];

/** What a dry run answered. @param {Rehearsal} rehearsal */
export function previewView({ changes: writes, _note }) {
  if (!writes.length) return h("p", {}, "This would change no record that you can see.");
  return [
    h("p", {}, `This would ${tally(writes)}.`),
    h("div", { class: "preview" }, writesView(writes, { first: 10, planned: true })),
    _note && notice("warning", _note),
  ];
}

/**
 * @param {Write[]} made In the order in which they were made.
 * @param {{ first: number, planned?: boolean, unnamed?: boolean, open?: boolean }} look How many show at first,
 *   whether they are yet to be made, whether the page has named their record already, and whether new values show.
 */
export function writesView(made, { first, planned = false, unnamed = false, open = planned && made.length <= 3 }) {
  // A delete removes what cascades before the record that was asked for, which is the one to show.
  const writes = made.every(({ action }) => action === "delete" || action === "purge") ? made.toReversed() : made;
  const list = h("ul", { class: "writes", tabindex: -1 });
  const created = writes.filter(({ action }) => planned && action === "create");
  const look = { planned, unnamed, open, unborn: new Set(created.map(({ entity, id }) => `${entity} ${id}`)) };
  function showMore() {
    show(IN_ONE_GO);
    if (more.hidden) list.focus({ preventScroll: true });
  }
  const more = button("", showMore, { look: "quiet" });
  /** @param {number} count */
  function show(count) {
    const at = list.childElementCount;
    list.append(...writes.slice(at, at + count).map((write) => writeView(write, look)));
    const left = writes.length - list.childElementCount;
    [more.textContent, more.hidden] = [`${number(left)} more`, !left];
  }
  show(writes.length === first + 1 ? writes.length : first);
  return [list, more];
}

/** @param {Write} write @param {{ planned: boolean, unnamed: boolean, open: boolean, unborn: Set<string> }} look */
function writeView(write, { planned, unnamed, open, unborn }) {
  const { action, transition, secrets = [], erased, masked } = write;
  const notes = [
    transition && faint(` by “${noun(transition)}”`),
    erased && action !== "purge" && faint(" · its values are erased"),
    masked && faint(" · values that you could not read at the time are left out"),
  ];
  const title = h("div", { class: "write-title" }, [
    badge(planned ? words(verb(action)) : (ACTIONS[action]?.done ?? words(action)), ACTIONS[action]?.tone),
    h("span", {}, !unnamed && recordName(write, planned), notes),
  ]);
  const values = valuesView(write, secrets, unborn);
  if (action === "update" || !values) return h("li", {}, title, values);
  const isOpen = open && action === "create";
  const folded = disclosure((planned && !isOpen && highlights(write, unborn)) || "Values", values);
  folded.open = isOpen;
  return h("li", {}, title, folded);
}

/** What a record refers to and its amounts, to stand for all its values. @param {Write} write @param {Set<string>} unborn */
function highlights({ entity, before, after }, unborn) {
  const values = after ?? before ?? {};
  /** @param {Field} field */
  const tells = (field) => {
    const [{ name, references }, value] = [field, values[field.name]];
    if (value == null || isBookkeeping(field) || name === "tenant_id") return false;
    return references ? !unborn.has(`${references} ${value}`) : isAmount(field);
  };
  const fields = entityNamed(entity)?.fields.filter(tells).slice(0, 4) ?? [];
  const parts = fields.map((field, at) => [
    at > 0 && " · ",
    caption(field.name, field),
    " ",
    valueView(field, values[field.name]),
  ]);
  return parts.length > 0 && parts;
}

/** @param {Write} write @param {boolean} planned */
function recordName({ entity: name, id, action, before, after }, planned) {
  const entity = entityNamed(name);
  const member = name === "membership" && (after ?? before)?.user_id;
  if (member) return [faint("membership of "), reference("user", member)];
  const plain = plainLabel(name, id);
  const label = entity ? labelOf(entity, after ?? before ?? {}, id) : plain;
  const kind = entity && labelField(entity) && faint(noun(name), " ");
  if (!planned || action !== "create") return [kind, reference(name, id, label)];
  // The id in a dry run is not the one that the record will get.
  return label === plain ? words(name) : [kind, label];
}

/** @param {Write} write @param {string[]} secrets @param {Set<string>} unborn Records whose ids are not yet theirs. */
function valuesView({ entity: name, action, before, after, masked }, secrets, unborn) {
  const entity = entityNamed(name);
  const values = { ...before, ...after };
  const rows = Object.keys(values).flatMap((key) => {
    const field = fieldNamed(entity, key);
    if (field && isBookkeeping(field)) return [];
    const [old, now] = [before, after].map((side) => (masked && !(side && key in side) ? HIDDEN : side?.[key]));
    if (field?.references && unborn.has(`${field.references} ${after?.[key]}`)) {
      return [fact(key, field, faint(`The new ${noun(field.references)}`))];
    }
    if (action === "update") return [fact(key, field, difference(field, old, now))];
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
  const side = (tag, value) =>
    h(tag, { class: value == null && "nothing" }, value === HIDDEN ? faint("Hidden") : valueView(field, value));
  const becomes = [icon("right"), h("span", { class: "unseen" }, " becomes ")];
  return h("span", { class: "difference" }, side("del", before), becomes, side("ins", after));
}
