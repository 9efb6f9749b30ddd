// The input for one value of each type. An empty input reads as null.

/** @import { Field } from "../data/types.js" */
import { entityNamed, may } from "../data/catalog.js";
import { h, select } from "../ui/dom.js";
import { localTime, plainNumber, typedNumber, words } from "../ui/format.js";
import { picker } from "./picker.js";
import { uploader } from "./upload.js";

/**
 * @typedef {object} Control
 * @property {HTMLElement} node
 * @property {HTMLElement} input What the label names, and what takes the focus.
 * @property {() => unknown} read Throws a sentence where the input makes no value. Undefined means "as it was".
 * @property {(value: any) => void} write
 *
 * @typedef {object} Setting What a form's controls need to know of the form.
 * @property {string} [entity]
 * @property {string} [operation]
 * @property {boolean} [editing]
 * @property {boolean} [brief] Whether every text has one line.
 * @property {() => unknown} [tenant] The tenant in which pickers look.
 * @property {(() => Promise<unknown>)[]} [awaited] What the form calls and waits for, before it reads its values.
 */

/** A text that may be longer than this gets several lines. */
const ONE_LINE = 255;

/** @param {Field} field */
export const isLongText = (field) =>
  field.type === "text" && !field.format && !field.label && (field.maxLength ?? Infinity) > ONE_LINE;

/** @param {Field} field @param {Setting} setting @param {unknown} [first] The value that it will start with. */
export function control(field, setting, first) {
  const target = entityNamed(field.references);
  if (target && may(target, "read")) return picker(target, setting);
  switch (field.type) {
    case "bool":
      return yesOrNo(field, setting);
    case "enum":
      return choice(
        field,
        (field.enum ?? []).map((value) => [value, words(value)]),
        first,
      );
    case "i16":
    case "i32":
    case "i64":
    case "f64":
    case "decimal":
    case "numeric":
      return amount(field);
    case "date":
    case "timestamp":
    case "local_timestamp":
      return moment(field);
    case "secret":
      return secret(field, setting);
    case "json":
      return jsonText();
    case "file":
      return uploader(field, setting);
  }
  if ((isLongText(field) && !setting.brief) || String(first).includes("\n")) return typed(h("textarea", { rows: 3 }));
  return typed(h("input", { type: { email: "email", uri: "url" }[field.format ?? ""] ?? "text", autocomplete: "off" }));
}

/**
 * @param {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} input
 * @param {(text: string) => unknown} parse @param {(value: any) => string} spell @returns {Control}
 */
function typed(input, parse = (text) => text, spell = String) {
  return {
    node: input,
    input,
    read() {
      if (input.validity.badInput) throw new Error("This is not complete.");
      return input.value === "" ? null : parse(input.value);
    },
    write: (value) => (input.value = value == null ? "" : spell(value)),
  };
}

/**
 * @param {Field} field @param {[string, string][]} options @param {unknown} first
 * @param {(text: string) => unknown} [parse]
 */
function choice(field, options, first, parse) {
  /** @type {[string, string][]} */
  const blank = first == null || field.nullable ? [["", field.required ? "Choose…" : "—"]] : [];
  return typed(select([...blank, ...options], ""), parse);
}

/** @param {Field} field @param {Setting} setting @returns {Control} */
function yesOrNo(field, { editing }) {
  if (field.nullable || !(editing || field.required || field.default != null)) {
    return choice(
      field,
      [
        ["true", "Yes"],
        ["false", "No"],
      ],
      null,
      (text) => text === "true",
    );
  }
  const input = h("input", { type: "checkbox" });
  return { node: input, input, read: () => input.checked, write: (value) => (input.checked = Boolean(value)) };
}

/** A text input, since a number input would round long decimals and hide what was mistyped. @param {Field} field */
function amount({ type, scale }) {
  const placeholder = type === "decimal" && typedNumber((0).toFixed(scale));
  /** @param {string} given */
  function parse(given) {
    const text = plainNumber(given, type.startsWith("i"));
    if (type.startsWith("i") && !/^-?\d+$/.test(text)) throw new Error("Must be a whole number.");
    if (!text || !Number.isFinite(Number(text))) throw new Error(`Must be a number, such as ${typedNumber(12.5)}.`);
    const isExact = ["decimal", "numeric"].includes(type) || (type === "i64" && !Number.isSafeInteger(Number(text)));
    return isExact ? text : Number(text);
  }
  return typed(h("input", { autocomplete: "off", placeholder }), parse, typedNumber);
}

/** A timestamp is typed in the person's own time zone. @param {Field} field */
function moment({ type }) {
  if (type === "date") return typed(h("input", { type: "date", max: "9999-12-31" }));
  const input = h("input", { type: "datetime-local", step: 1, max: "9999-12-31T23:59:59" });
  if (type === "local_timestamp") return typed(input, undefined, (value) => String(value).slice(0, 19));
  return typed(input, (text) => new Date(text).toISOString(), localTime);
}

/** @param {Field} field @param {Setting} setting @returns {Control} */
function secret({ nullable }, { editing }) {
  const placeholder = editing && "Leave empty to keep it";
  const input = h("input", { type: "password", autocomplete: "new-password", placeholder });
  const clear = h("input", { type: "checkbox", onchange: () => (input.disabled = clear.checked) });
  return {
    node: h("div", {}, input, editing && nullable && h("label", { class: "check" }, clear, "Clear it")),
    input,
    read: () => (clear.checked ? null : input.value || undefined),
    write: () => (input.value = ""),
  };
}

function jsonText() {
  /** @param {string} text */
  function parse(text) {
    try {
      return JSON.parse(text);
    } catch {
      throw new Error("This is not valid JSON.");
    }
  }
  const input = h("textarea", { class: "code", rows: 4, spellcheck: "false" });
  return typed(input, parse, (value) => JSON.stringify(value, null, 2));
}
