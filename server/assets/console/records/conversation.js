// Related records that are messages: the latest of them in full, oldest first, with a form for the next.

/** @import { Attempts } from "../changes/commit.js" */
/** @import { Entity, Field, Values } from "../data/types.js" */
/** @import { Related } from "./related.js" */
import { commit } from "../changes/commit.js";
import { call } from "../data/api.js";
import { idOf, isBookkeeping, may } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { watchSight } from "../data/sight.js";
import { isLongText } from "../fields/controls.js";
import { fieldSet } from "../fields/form.js";
import { reference, valueView } from "../fields/value.js";
import { guardInput } from "../shell/router.js";
import { listUrl, recordUrl } from "../shell/urls.js";
import { button, linkButton, submitButton, whileBusy } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { caption, noun, number, time, words } from "../ui/format.js";
import { badge, card, faint, padded } from "../ui/page.js";
import { region } from "../ui/region.js";
import { formFields } from "./editor.js";

const [SHOWN, MOST_SHOWN] = [20, 1000];

/** @param {Entity} entity */
const authorField = (entity) => entity.fields.find((field) => field.references === "user");

/** A message has a long text, an author, and no label. @param {Entity} entity */
export function messageField(entity) {
  if (entity.existing || !authorField(entity) || entity.fields.some((field) => field.label)) return undefined;
  return entity.fields.find((field) => isLongText(field) && !field.nullable);
}

/** @param {Related} related @param {AbortSignal} signal */
export function conversation(related, signal) {
  const { relation, target, binnedAt, query } = related;
  /** @type {Values[]} */
  let shown = [];
  let limit = SHOWN;
  const [count, reply] = [badge("0"), may(target, "create") && replyForm(related, signal)];
  const list = region(async () => {
    const asked = { ...query(), sort: ["-created_at"], limit, count: true };
    const { records, total } = await call("list_records", { entity: target.name, ...asked });
    [shown, count.textContent] = [records.toReversed(), number(total)];
    if (reply) reply.hidden = Boolean(binnedAt());
    if (!total) return padded(faint("None."));
    function showEarlier() {
      limit = Math.min(limit * 3, MOST_SHOWN);
      return list.reload();
    }
    const earlier =
      total > records.length && limit < MOST_SHOWN && button("Show earlier ones", showEarlier, { look: "quiet" });
    const messages = shown.map((record) => message(related, record));
    return [earlier && padded(earlier), h("ol", { class: "messages" }, messages)];
  });
  watch("change", (entry) => entry.entity === target.name, list.refresh, signal);
  watchSight(target, () => shown, list.refresh, signal);
  const all = linkButton("See all", listUrl(target.name, query()), { look: "quiet" });
  return { ...list, node: card([words(relation.name), " ", count], [list.node, reply], all) };
}

/** @param {Related} related @param {Values} record */
function message({ target, filter }, record) {
  const [text, author] = [messageField(target), authorField(target)];
  /** @param {Field} field */
  const isTold = (field) =>
    [text, author].includes(field) ||
    isBookkeeping(field) ||
    field.name in filter ||
    ["tenant_id", ...target.key].includes(field.name);
  const owner = { entity: target.name, id: idOf(target, record) };
  const others = target.fields
    .filter((field) => !isTold(field) && record[field.name] != null && record[field.name] !== false)
    .map((field) =>
      field.type === "bool"
        ? badge(caption(field.name), "warn")
        : h("span", {}, faint(caption(field.name, field), " "), valueView(field, record[field.name], owner)),
    );
  const who = author && record[author.name] && h("strong", {}, reference("user", record[author.name]));
  const when = h("a", { class: "faint", href: recordUrl(target.name, owner.id) }, time(record.created_at));
  return h("li", {}, h("header", {}, who, when, others), h("p", {}, text && record[text.name]));
}

/** @param {Related} related @param {AbortSignal} signal */
function replyForm({ target, filter, tenant_id }, signal) {
  const fixed = { ...(target.fields.some(({ name }) => name === "tenant_id") && { tenant_id }), ...filter };
  const fields = formFields(target, "create").filter(({ name }) => !(name in fixed));
  const blank = () => fieldSet(fields, fixed, { entity: target.name });
  const [holder, send] = [h("div"), submitButton(`Add ${noun(target.name)}`)];
  let form = blank();
  /** @type {Attempts} */
  const attempts = {};
  /** @param {Values} data */
  async function add(data) {
    await commit("create_record", { entity: target.name, data: { ...fixed, ...data } }, attempts);
    if (!form.isAhead()) return fill(holder, (form = blank()).node);
    // What has been typed since is the start of the next message.
    const [box, sent] = [holder.querySelector("textarea"), String(data[messageField(target)?.name ?? ""])];
    if (box?.value.startsWith(sent))
      box.setRangeText("", 0, box.value.length - box.value.slice(sent.length).trimStart().length);
  }
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    void whileBusy(send, () => form.submit(add));
  }
  fill(holder, form.node);
  if (!signal.aborted) guardInput(() => form.isDirty());
  return h("form", { class: "reply padded stack", novalidate: true, onsubmit }, holder, h("div", {}, send));
}
