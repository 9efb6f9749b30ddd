// Shows a field's value as its type asks: a reference by its label, a file as a download, a date in words.

/** @import { Field } from "../data/types.js" */
/** @import { Content } from "../ui/dom.js" */
import { download, recordsNamedBy, sentence } from "../data/api.js";
import { isAmount } from "../data/catalog.js";
import { plainLabel, withLabel } from "../data/labels.js";
import { recordUrl } from "../shell/urls.js";
import { button } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { bytes, date, number, time, words } from "../ui/format.js";
import { badge, faint } from "../ui/page.js";
import { resultView } from "../ui/result.js";

const HUES = 6;

/** A link to a record, or just `text` where the person cannot open it. @param {string} entity @param {unknown} id */
export function reference(entity, id, text = plainLabel(entity, id)) {
  const holder = h("span", {}, text);
  withLabel(entity, id, (label, opens) =>
    holder.replaceChildren(opens ? h("a", { href: recordUrl(entity, id) }, label) : label),
  );
  return holder;
}

/** An error's sentence, with names and links for the records that it gives by id. @param {unknown} error */
export function errorView(error) {
  const named = new Map(recordsNamedBy(error).map((record) => [`${record.entity} ${record.id}`, record]));
  if (!named.size) return sentence(error);
  const titles = [...named.keys()].map((title) => title.replace(/[^\w\s]/g, "\\$&"));
  const parts = sentence(error).split(new RegExp(`\\b(${titles.join("|")})(?![\\w-])`));
  return parts.map((part) => {
    const record = named.get(part);
    return record ? reference(record.entity, record.id) : part;
  });
}

/**
 * @param {Field | undefined} field @param {any} value
 * @param {{ entity: string, id: string }} [owner] The record that holds the value now, for a download.
 * @returns {Content}
 */
export function valueView(field, value, owner) {
  if (value == null || value === "") return faint("—");
  if (!field || field.type === "object") return resultView(value);
  if (field.references) return reference(field.references, value);
  switch (field.type) {
    case "enum":
      return badge(words(value), `hue hue-${Math.max(field.enum?.indexOf(value) ?? 0, 0) % HUES}`);
    case "bool":
      return typeof value === "string" ? value : value ? "Yes" : faint("No");
    case "date":
      return date(value);
    case "timestamp":
    case "local_timestamp":
      return time(value);
    case "uuid":
      return h("code", {}, value);
    case "json":
      return h("code", {}, JSON.stringify(value, null, 2));
    case "list":
      return value.length ? h("span", { class: "badges" }, value.map(itemView)) : faint("—");
    case "file":
      return fileView(value, owner && { ...owner, field: field.name });
  }
  if (field.format === "byte") return faint(bytes(Math.floor((value.replaceAll("=", "").length * 3) / 4)));
  // Four digits go without a separator, since they may be a year.
  if (isAmount(field) && !/^\d{4}$/.test(value) && Number.isFinite(Number(value))) return number(value);
  if (field.format === "uri" && /^https?:\/\//i.test(value)) {
    return h("a", { href: value, target: "_blank", rel: "noopener noreferrer" }, value);
  }
  return String(value);
}

/** @param {unknown} item */
const itemView = (item) => badge(typeof item === "string" ? item : JSON.stringify(item));

/** @param {{ name?: string, size: number }} file @param {Record<string, string>} [place] */
function fileView({ name, size }, place) {
  if (name == null) return "A file";
  const save =
    place && button(name, () => download("create_download_link", place), { icon: "download", look: "quiet" });
  return h("span", { class: "file" }, save ?? name, faint(bytes(size)));
}
