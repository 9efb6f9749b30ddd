// The filter in the URL as a row of chips, and the dialog that adds or changes one.

/** @import { Entity, Field, Values } from "../data/types.js" */
/** @import { Comparison } from "./conditions.js" */
import { call } from "../data/api.js";
import { fieldAt, reachableFields } from "../data/catalog.js";
import { fieldSet } from "../fields/form.js";
import { schemaField } from "../fields/schema.js";
import { valueView } from "../fields/value.js";
import { amendUrl, urlObject } from "../shell/router.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { captioned, fill, h, select } from "../ui/dom.js";
import { caption } from "../ui/format.js";
import { chip, faint } from "../ui/page.js";
import { isObject } from "../ui/result.js";
import { comparisonOf, join, operatorsFor, partOf, split, takesValue } from "./conditions.js";

/** @type {Field} */
const AS_JSON = { name: "filter", type: "json", required: true, description: "As list_records takes it." };

/** @param {Entity} entity @param {() => unknown} reload */
export function filters(entity, reload) {
  const chips = h("div", { class: "chips" });
  const parts = () => split(urlObject("filter"));

  /** @param {Values[]} changed */
  function apply(changed) {
    amendUrl({ filter: join(changed) });
    draw();
    return reload();
  }

  function draw() {
    const all = parts();
    const drawn = all.map((part, at) => {
      const onclick = () => edit(entity, part, (changed) => apply(all.with(at, changed)));
      const text = h("button", { type: "button", title: "Change this filter", onclick }, describe(entity, part));
      return chip(text, () => apply(all.toSpliced(at, 1)));
    });
    fill(chips, drawn);
  }

  draw();
  const add = () => edit(entity, undefined, (added) => apply([...parts(), added]));
  return { chips, adder: button("Filter", add, { icon: "filter" }) };
}

/** @param {Entity} entity @param {Values} part */
function describe(entity, part) {
  const comparison = comparisonOf(entity, part);
  if (!comparison) return h("code", {}, JSON.stringify(part));
  const { path, field, operator, value } = comparison;
  const shown = takesValue(operator) && h("strong", {}, valueView(operand(field), value));
  return [caption(path, field), faint(` ${operatorsFor(field)[operator]} `), shown];
}

/** What a field is compared with. @param {Field} field @returns {Field} */
function operand(field) {
  const compared = field.type === "list" ? schemaField(field.name, field.items ?? {}) : field;
  return {
    ...compared,
    required: true,
    nullable: false,
    default: undefined,
    description: undefined,
    format: undefined,
  };
}

/** @param {Entity} entity @param {Values | undefined} part @param {(part: Values) => unknown} save */
function edit(entity, part, save) {
  /** @type {Partial<Comparison>} */
  const was = (part && comparisonOf(entity, part)) ?? {};
  const usable = reachableFields(entity).filter(
    ({ field }) => field.type !== "secret" && Object.keys(operatorsFor(field)).length,
  );
  const options = new Map(usable.map(({ path, field }) => [path, caption(path, field)]));
  if (was.path) options.set(was.path, caption(was.path, was.field));
  const first = usable.find(({ field }) => field.label)?.path;
  const paths = select([...options, ["", "Anything else, as JSON"]], was.path ?? (part ? "" : first));
  const [operators, rest] = [select([], ""), h("div", { class: "stack" })];
  let form = fieldSet([], {});

  function drawValue() {
    const field = fieldAt(entity, paths.value);
    const values = { value: paths.value === was.path ? was.value : undefined, filter: part };
    form = fieldSet([field ? { ...operand(field), name: "value" } : AS_JSON], values, { brief: true });
    const words = Object.entries(field ? operatorsFor(field) : {});
    const chosen = paths.value === was.path ? was.operator : words[0]?.[0];
    fill(
      operators,
      words.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
    );
    fill(rest, field && captioned("Condition", operators), form.node);
    showValue();
  }
  const showValue = () => (form.node.hidden = !takesValue(operators.value));
  paths.addEventListener("change", drawValue);
  operators.addEventListener("change", showValue);
  drawValue();

  /** The server judges the condition while the dialog can still show why not. @param {Values} values */
  async function accept({ value, filter }) {
    const made = paths.value ? partOf(paths.value, operators.value, value) : filter;
    if (!isObject(made)) throw new Error("A filter is a JSON object.");
    await call("list_records", { entity: entity.name, filter: made, fields: entity.key, limit: 1 });
    void save(made);
  }
  const submit = () => (takesValue(operators.value) ? form.submit(accept) : accept({}));
  openDialog({ title: "Filter", body: [captioned("Field", paths), rest], verb: "Apply", submit, stop: () => true });
}
