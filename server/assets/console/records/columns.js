// Which fields a table shows: those of the address, else the person's choice in this browser, else the entity's.

/** @import { Entity, Field } from "../data/types.js" */
import { allFields, hasOpaqueKey, isBookkeeping } from "../data/catalog.js";
import { labelField, labelFields } from "../data/labels.js";
import { impliedTenant } from "../data/tenants.js";
import { amendUrl, urlParameter } from "../shell/router.js";
import { menu } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { caption } from "../ui/format.js";

/** @param {Entity} entity */
const stored = (entity) => `onefold.columns.${entity.name}`;

/** @param {Entity} entity @returns {Record<string, boolean>} */
const choices = (entity) => JSON.parse(localStorage.getItem(stored(entity)) ?? "{}");

/** A view may name only fields that have gone since. @param {Entity} entity */
function inAddress(entity) {
  const names = urlParameter("columns")?.split(",");
  return allFields(entity).some(({ name }) => names?.includes(name)) ? names : undefined;
}

/** The declared columns come first, and then the key and the label. @param {Entity} entity */
function candidates(entity) {
  const first = [...(entity.columns ?? []), ...entity.key, ...labelFields(entity).map(({ name }) => name)];
  /** @param {Field} field */
  const rank = ({ name }) => (first.includes(name) ? first.indexOf(name) : first.length);
  const fields = allFields(entity).filter(
    ({ type, name, kept }) => type !== "secret" && !(kept && name === "deleted_at"),
  );
  return fields.sort((a, b) => rank(a) - rank(b));
}

/** @param {Entity} entity @param {Field} field */
function isShown(entity, field) {
  const chosen = inAddress(entity)?.includes(field.name) ?? choices(entity)[field.name];
  if (chosen != null) return chosen;
  if (entity.columns?.length && field.name !== "tenant_id") return entity.columns.includes(field.name);
  if (entity.computed_fields?.includes(field)) return false;
  if (entity.key.includes(field.name)) return !hasOpaqueKey(entity) || !labelField(entity) || Boolean(field.references);
  if (entity.existing) return !isBookkeeping(field) && field.format !== "byte";
  if (field.name === "tenant_id") return !impliedTenant();
  return field.name === "created_at" ? hasOpaqueKey(entity) : !isBookkeeping(field);
}

/** @param {Entity} entity */
export const columnsOf = (entity) => candidates(entity).filter((field) => isShown(entity, field));

/** @param {Entity} entity @param {() => unknown} redraw */
export function columnMenu(entity, redraw) {
  const items = candidates(entity).map((field) => {
    const box = h("input", { type: "checkbox", checked: isShown(entity, field) });
    box.addEventListener("change", () => {
      const others = inAddress(entity)?.filter((name) => name !== field.name);
      if (others) amendUrl({ columns: [...others, ...(box.checked ? [field.name] : [])].join(",") });
      else localStorage.setItem(stored(entity), JSON.stringify({ ...choices(entity), [field.name]: box.checked }));
      redraw();
    });
    return h("label", {}, box, caption(field.name, field));
  });
  return menu("Columns", items, { icon: "columns", bare: true });
}
