// One record: its values, what can be done to it, the records that refer to it, and its history.

/** @import { Entity, Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
/** @import { Content } from "../ui/dom.js" */
import { credentialsButton } from "../access/clients.js";
import { passwordLinkButton } from "../access/password.js";
import { recentChanges } from "../activity/feed.js";
import { call } from "../data/api.js";
import {
  allFields,
  boot,
  computedAmong,
  idOf,
  isBinned,
  isBookkeeping,
  isBuiltIn,
  may,
  writableFields,
} from "../data/catalog.js";
import { watch } from "../data/events.js";
import { labelOf } from "../data/labels.js";
import { valueView } from "../fields/value.js";
import { navigate } from "../shell/router.js";
import { activityUrl, editUrl, listUrl, operationUrl } from "../shell/urls.js";
import { button, linkButton, menu } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { caption, noun, time, words } from "../ui/format.js";
import { card, empty, facts, faint, heading, json, notice } from "../ui/page.js";
import { region } from "../ui/region.js";
import { deleteRecord, eraseRecord, makeTransition, restoreRecords } from "./actions.js";
import { entityFor, fetchRecord, trailTo } from "./entity.js";
import { relatedCards } from "./related.js";

/** @param {Visit} visit */
export async function recordPage({ parts: [name, asked], signal }) {
  const entity = entityFor(name, "read");
  let record = await fetchRecord(entity, asked);
  const id = idOf(entity, record);
  let exists = true;

  const top = region(async () => (exists ? header(entity, record) : empty("bin", "This record is gone")));
  const values = region(async () => exists && details(entity, { ...(await computedValues(entity, id)), ...record }));
  async function refresh() {
    const filter = Object.fromEntries(entity.key.map((key) => [key, record[key]]));
    const deleted = entity.soft_delete ? "include" : undefined;
    // If the server cannot be asked, the page keeps what it has.
    const found = await call("list_records", { entity: name, filter, deleted }).catch(() => undefined);
    if (!found || signal.aborted) return;
    [exists, record] = [found.records.length > 0, found.records[0] ?? record];
    await Promise.all([top.refresh(), values.refresh()]);
  }
  watch("change", (entry) => entry.entity === name && entry.id === id, refresh, signal);

  const related = relatedCards(entity, record, signal);
  const history = recentChanges({ entity: name, id }, signal);
  await Promise.all([top, values, history, ...related].map((each) => each.loaded));
  const all = linkButton("See all", activityUrl({ entity: name, id }), { look: "quiet" });
  const own = h(
    "div",
    { class: "stack" },
    values.node,
    related.map((each) => each.node),
  );
  return [top.node, h("div", { class: "split" }, own, card("History", history.node, all))];
}

/** @param {Entity} entity @param {Values} record */
function header(entity, record) {
  const [id, live] = [idOf(entity, record), !isBinned(entity, record)];
  const toList = () => navigate(listUrl(entity.name), { replace: true });
  const open = live ? entity.transitions.filter(({ field, from }) => from.includes(record[field])) : [];
  const others = [
    button("Show as JSON", () => openDialog({ title: labelOf(entity, record), body: json(record) })),
    boot.user.admin &&
      !isBuiltIn(entity) &&
      (!entity.existing || may(entity, "delete")) &&
      button("Erase for good", () => eraseRecord(entity, record, toList)),
  ];
  const editable = live && may(entity, "update") && writableFields(entity, "update").length > 0;
  const actions = [
    open.map((transition) => {
      const { name, operation, argument } = transition;
      if (!operation) return button(words(name), () => makeTransition(entity, record, transition));
      return linkButton(words(name), operationUrl(operation, argument ? { [argument]: record[entity.key[0]] } : {}));
    }),
    entity.name === "user" &&
      boot.user.admin && [credentialsButton(id, record.email), passwordLinkButton(id, record.email)],
    editable && linkButton("Edit", editUrl(entity.name, id), { icon: "edit", look: "primary" }),
    !live &&
      may(entity, "restore") &&
      button("Restore", () => restoreRecords(entity, [id]), { icon: "undo", look: "primary" }),
    live &&
      may(entity, "delete") &&
      button("Delete", () => deleteRecord(entity, record, toList), { icon: "bin", bare: true }),
    menu("More", others, { icon: "more", bare: true }),
  ];
  const changed = record.version > 1 && [" · changed ", time(record.updated_at)];
  const about = !entity.existing && ["Created ", time(record.created_at), changed];
  return h("div", { class: "stack", "data-version": record.version }, [
    heading(labelOf(entity, record), { trail: trailTo(entity), about, actions }),
    !live && notice("warning", `This ${noun(entity.name)} has been in the bin since `, time(record.deleted_at), "."),
  ]);
}

/** The page does without those that cannot be had. @param {Entity} entity @param {string} id @returns {Promise<Values>} */
async function computedValues(entity, id) {
  const fields = computedAmong(entity, allFields(entity));
  const deleted = entity.soft_delete ? "include" : undefined;
  return fields.length ? call("get_record", { entity: entity.name, id, fields, deleted }).catch(() => ({})) : {};
}

/** @param {Entity} entity @param {Values} record */
function details(entity, record) {
  const owner = isBinned(entity, record) ? undefined : { entity: entity.name, id: idOf(entity, record) };
  const shown = allFields(entity).filter(
    (field) => !isBookkeeping(field) && (field.name in record || field.type === "secret"),
  );
  /** @type {[string, Content][]} */
  const rows = shown.map((field) => [
    caption(field.name, field),
    field.type === "secret" ? faint("Secret: it is never shown") : valueView(field, record[field.name], owner),
  ]);
  return h("section", { class: "card record", "aria-label": "Values" }, facts(rows));
}
