// One record: its values, what can be done to it, the records that refer to it, and its history.

/** @import { Entity, Permitted, Values } from "../data/types.js" */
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
  operationNamed,
} from "../data/catalog.js";
import { watch } from "../data/events.js";
import { labelOf } from "../data/labels.js";
import { watchSight } from "../data/sight.js";
import { valueView } from "../fields/value.js";
import { navigate } from "../shell/router.js";
import { activityUrl, editUrl, operationUrl } from "../shell/urls.js";
import { button, deliberate, linkButton, menu } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { caption, noun, time, words } from "../ui/format.js";
import { card, empty, facts, faint, heading, json, notice } from "../ui/page.js";
import { region } from "../ui/region.js";
import { deleteRecord, eraseRecord, makeTransition, restoreRecords } from "./actions.js";
import { entityFor, fetchPermitted, fetchRecord, lastListUrl, trailTo } from "./entity.js";
import { relatedCards } from "./related.js";

/** @param {Visit} visit */
export async function recordPage({ parts: [name, asked], signal }) {
  const entity = entityFor(name, "read");
  let record = await fetchRecord(entity, asked);
  const id = idOf(entity, record);
  let exists = true;

  const top = region(async () =>
    exists ? header(entity, record, await fetchPermitted(entity, id)) : empty("bin", "This record is gone"),
  );
  const values = region(async () => exists && details(entity, { ...(await computedValues(entity, id)), ...record }));
  async function refresh() {
    const filter = Object.fromEntries(entity.key.map((key) => [key, record[key]]));
    const deleted = entity.soft_delete ? "include" : undefined;
    // If the server cannot be asked, the page keeps what it has.
    const found = await call("list_records", { entity: name, filter, deleted }).catch(() => undefined);
    if (!found || signal.aborted) return;
    const wasBinned = isBinned(entity, record);
    [exists, record] = [found.records.length > 0, found.records[0] ?? record];
    const lists = !exists || wasBinned !== isBinned(entity, record) ? [history, ...related] : [];
    await Promise.all([top, values, ...lists].map((each) => each.refresh()));
  }
  watch("change", (entry) => entry.entity === name && entry.id === id, refresh, signal);
  watchSight(entity, () => (exists ? [record] : []), refresh, signal);

  const related = relatedCards(entity, () => record, signal);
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

/** @param {Entity} entity @param {Values} record @param {Permitted} permitted */
function header(entity, record, permitted) {
  const [id, live] = [idOf(entity, record), !isBinned(entity, record)];
  const toList = () => navigate(lastListUrl(entity), { replace: true });
  const open = entity.transitions.filter(({ name }) => permitted.transitions.includes(name));
  /** @param {string} operation @param {string} [argument] */
  const formUrl = (operation, argument) =>
    operationUrl(operation, argument ? { [argument]: record[entity.key[0]] } : {});
  const others = [
    button("Show as JSON", () => openDialog({ title: labelOf(entity, record), body: json(record) })),
    boot.user.admin &&
      !isBuiltIn(entity) &&
      (!entity.existing || may(entity, "delete")) &&
      button("Erase for good", () => eraseRecord(entity, record, toList)),
  ];
  const actions = [
    open.map((transition) => {
      const { name, operation, argument } = transition;
      if (!operation) return deliberate(button(words(name), () => makeTransition(entity, record, transition)));
      return linkButton(words(name), formUrl(operation, argument));
    }),
    permitted.operations.map(({ operation, argument }) =>
      linkButton(operationNamed(operation)?.title ?? words(operation), formUrl(operation, argument)),
    ),
    entity.name === "user" &&
      boot.user.admin && [credentialsButton(id, record.email), passwordLinkButton(id, record.email)],
    permitted.fields.length > 0 && linkButton("Edit", editUrl(entity.name, id), { icon: "edit", look: "primary" }),
    permitted.restore &&
      deliberate(button("Restore", () => restoreRecords(entity, [id]), { icon: "undo", look: "primary" })),
    permitted.delete && button("Delete", () => deleteRecord(entity, record, toList), { icon: "bin", bare: true }),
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
