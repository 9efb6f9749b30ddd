// A form of fields: what the person has given or changed, and the server's objections beside the fields they concern.

/** @import { Field, Values } from "../data/types.js" */
/** @import { Setting } from "./controls.js" */
/** @import { Row } from "./rows.js" */
import { Problem } from "../data/api.js";
import { impliedTenant } from "../data/tenants.js";
import { fill, h } from "../ui/dom.js";
import { notice } from "../ui/page.js";
import { newReading, row } from "./rows.js";
import { errorView } from "./value.js";

/** @typedef {ReturnType<typeof fieldSet>} FieldSet */

/** @param {Field[]} fields @param {Values} values @param {Setting} [given] */
export function fieldSet(fields, values, given = {}) {
  const tenant = () => (rows.has("tenant_id") ? peek("tenant_id") : (values.tenant_id ?? impliedTenant()?.id));
  /** @type {NonNullable<Setting["awaited"]>} */
  const awaited = [];
  /** @type {Map<string, Row>} */
  const rows = new Map(fields.map((each) => [each.name, row(each, { ...given, tenant, awaited }, values[each.name])]));
  /** @param {string} name @returns {unknown} */
  const peek = (name) => rows.get(name)?.read(name, newReading());
  // A value is compared with what its input first gave, since an input may round a time or change line ends.
  const started = new Map(fields.map(({ name }) => [name, JSON.stringify(peek(name))]));
  /** @param {string} name */
  const isChanged = (name) => insisted.has(name) || JSON.stringify(peek(name)) !== started.get(name);
  const general = h("div");
  const node = h(
    "div",
    { class: "fields" },
    general,
    [...rows.values()].map((each) => each.node),
  );
  let [reading, isEdit, lastRead] = [newReading(), Boolean(given.editing), ""];
  /** The fields that are sent even where they are as they started. @type {Set<string>} */
  const insisted = new Set();
  const state = () => JSON.stringify([...rows.keys()].map(peek));

  /** What to send: in an edit the changed fields, and otherwise those with a value. @returns {Promise<Values>} */
  async function read() {
    await Promise.all(awaited.map((wait) => wait()));
    for (const each of [...rows.values(), ...reading.rows.values()]) each.tell(null);
    fill(general);
    reading = newReading();
    lastRead = state();
    const asked = [...rows].filter(([name]) => !isEdit || isChanged(name));
    const found = asked.map(([name, each]) => [name, each.read(name, reading)]);
    if (reading.faults.length) throw new Problem({ detail: "", errors: reading.faults });
    // Left out, a field that the person has emptied would get its default back.
    const defaulted = fields.filter((field) => field.nullable && field.default != null).map(({ name }) => name);
    const sent = found.filter(([name, value]) => isEdit || value != null || defaulted.includes(String(name)));
    return Object.fromEntries(sent);
  }

  /** @param {unknown} error */
  function blame(error) {
    const faults = error instanceof Problem ? error.errors : [];
    const placed = Map.groupBy(faults, ({ field }) => rowAt(field.replace(/^data\./, "")));
    for (const [each, found] of placed) each?.tell(found.map(({ message }) => message).join(" "));
    if (!faults.length || placed.has(undefined)) fill(general, notice("problem", errorView(error)));
    const wrong = node.querySelector("[aria-invalid]");
    const first = wrong?.querySelector("input, button") ?? wrong;
    if (first instanceof HTMLElement) first.focus();
    else general.scrollIntoView({ block: "center" });
  }

  /** The innermost row that a path leads into. @param {string} path @returns {Row | undefined} */
  function rowAt(path) {
    const outer = path.replace(/(\.[^.[]*|\[[^[]*)$/, "");
    return reading.rows.get(path) ?? rows.get(path) ?? (outer === path ? undefined : rowAt(outer));
  }

  return {
    node,
    rows,
    isChanged,
    isDirty: () => [...rows.keys()].some(isChanged),
    /** Whether the person has typed on since the values were last read. */
    isAhead: () => state() !== lastRead,
    /** From now on it edits a record in which these fields may not be as they started. @param {string[]} names */
    insist(names) {
      isEdit = true;
      for (const name of names) insisted.add(name);
    },
    /** Gives an untouched field a newer value. @param {string} name @param {unknown} value */
    reset(name, value) {
      rows.get(name)?.write(value);
      started.set(name, JSON.stringify(peek(name)));
    },
    /** Calls `send` with the values, and tells whether it went through. @param {(values: Values) => unknown} send */
    async submit(send) {
      try {
        await send(await read());
        return true;
      } catch (error) {
        // The person has gone on, so it is for a toast.
        if (!node.isConnected) throw error;
        blame(error);
        return false;
      }
    },
  };
}
