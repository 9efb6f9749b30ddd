// One row of a form: a control with its label, hint and error. Lists and groups are rows that hold rows.

/** @import { Fault, Field, Values } from "../data/types.js" */
/** @import { Content } from "../ui/dom.js" */
/** @import { Setting } from "./controls.js" */
import { sentence } from "../data/api.js";
import { button } from "../ui/buttons.js";
import { fill, h, newId } from "../ui/dom.js";
import { caption } from "../ui/format.js";
import { control } from "./controls.js";
import { schemaField } from "./schema.js";

/**
 * @typedef {object} Reading What one pass over a form finds.
 * @property {Map<string, Row>} rows By the paths that the server's errors use, such as `a[0].b`.
 * @property {Fault[]} faults
 *
 * @typedef {object} Part
 * @property {HTMLElement} node
 * @property {HTMLElement} [input]
 * @property {(path: string, reading: Reading) => unknown} read
 * @property {(value: any) => void} write
 *
 * @typedef {Part & { tell: (message: Content, tone?: "fault" | "clash") => void }} Row
 */

/** @returns {Reading} */
export const newReading = () => ({ rows: new Map(), faults: [] });

/** @param {Field} field @param {Setting} setting @param {unknown} first @returns {Row} */
export function row(field, setting, first = setting.editing ? null : field.default) {
  /** @type {Part} */
  const part = compound(field, setting) ?? control(field, setting, first);
  const [hint, message] = [h("p", { class: "hint", id: newId() }, field.description), h("p", { id: newId() })];
  const needed =
    field.type !== "bool" && (setting.editing ? !field.nullable && field.type !== "secret" : field.required);
  const star = needed && h("span", { class: "needed", "aria-hidden": "true" });
  const node = h(part.input ? "div" : "fieldset", { class: `field of-${field.references ? "reference" : field.type}` });
  const described = part.input ?? node;
  described.id = newId();
  described.setAttribute("aria-describedby", `${hint.id} ${message.id}`);
  if (part.input) part.input.ariaRequired = String(Boolean(needed));
  const label = h(part.input ? "label" : "legend", { for: part.input?.id }, caption(field.name, field), star);
  node.append(label, part.node, hint, message);
  part.write(first);

  /** @type {Row} */
  const self = {
    node,
    input: part.input,
    write: part.write,
    read(path, reading) {
      reading.rows.set(path, self);
      try {
        const value = part.read(path, reading);
        if (needed && value == null) throw new Error("This is required.");
        return value;
      } catch (error) {
        reading.faults.push({ field: path, message: sentence(error) });
        return { unreadable: true };
      }
    },
    tell(text, tone = "fault") {
      fill(message, text);
      message.className = tone;
      described.ariaInvalid = text && tone === "fault" ? "true" : null;
    },
  };
  // Not on `change`, which comes as a button is pressed, and would move that button away from the click.
  for (const event of ["input", "pick"]) node.addEventListener(event, () => described.ariaInvalid && self.tell(null));
  return self;
}

/** @param {Field} field @param {Setting} setting @returns {Part | undefined} */
function compound(field, setting) {
  if (field.type === "object") return group(field, setting);
  if (field.type !== "list") return undefined;
  const item = schemaField("item", field.items ?? {});
  return item.enum ? checklist(field, item.enum) : list(field, item, setting);
}

/**
 * An empty list stands for null only where it was null.
 * @param {Field} field @param {unknown[]} items @param {unknown} was
 */
const listValue = (field, items, was) => (items.length || field.required || was != null ? items : null);

/** @param {Field} field @param {string[]} options @returns {Part} */
function checklist(field, options) {
  const boxes = options.map((value) => h("input", { type: "checkbox", value }));
  /** @type {string[] | null} */
  let was = null;
  return {
    node: h(
      "div",
      { class: "checks" },
      boxes.map((box) => h("label", { class: "check" }, box, caption(box.value))),
    ),
    read: () =>
      listValue(
        field,
        boxes.filter((box) => box.checked).map((box) => box.value),
        was,
      ),
    write(values) {
      was = values;
      for (const box of boxes) box.checked = Boolean(was?.includes(box.value));
    },
  };
}

/** @param {Field} field @param {Field} item @param {Setting} setting @returns {Part} */
function list(field, item, setting) {
  /** @type {Set<Row>} */
  const rows = new Set();
  const holder = h("div", { class: "items" });
  const adder = button("Add", () => add().querySelector("input")?.focus(), { icon: "plus" });
  /** @type {unknown} */
  let was = null;

  /** @param {unknown} [value] */
  function add(value) {
    const added = row(item, { ...setting, editing: false, brief: true }, value);
    function remove() {
      rows.delete(added);
      line.remove();
      adder.focus();
    }
    const remover = button("Remove", remove, { icon: "close", look: "quiet", bare: true });
    const line = h("div", { class: "item" }, added.node, remover);
    rows.add(added);
    return holder.appendChild(line);
  }

  return {
    node: h("div", {}, holder, adder),
    read: (path, reading) =>
      listValue(
        field,
        [...rows].map((each, at) => each.read(`${path}[${at}]`, reading)),
        was,
      ),
    write(values) {
      was = values;
      rows.clear();
      fill(holder);
      for (const value of values ?? (field.minItems && field.required ? [undefined] : [])) add(value);
    },
  };
}

/** @param {Field} field @param {Setting} setting @returns {Part} */
function group(field, setting) {
  const members = (field.members ?? []).map((member) => ({ member, row: row(member, setting) }));
  /** @param {string} path @param {Reading} reading */
  function given(path, reading) {
    const values = members.map(({ member, row }) => [member.name, row.read(`${path}.${member.name}`, reading)]);
    return Object.fromEntries(values.filter(([, value]) => value != null));
  }
  const state = () => JSON.stringify(given("", newReading()));
  const untouched = state();
  return {
    node: h(
      "div",
      { class: "members" },
      members.map(({ row }) => row.node),
    ),
    read: (path, reading) => (!field.required && state() === untouched ? null : given(path, reading)),
    write: (/** @type {Values | null} */ values) =>
      members.forEach(({ member, row }) => row.write(values?.[member.name] ?? member.default)),
  };
}
