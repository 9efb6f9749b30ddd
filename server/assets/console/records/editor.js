// The form that creates or changes a record. What the person has typed outlasts a conflict, a slow save and a lost answer.

/** @import { Attempts } from "../changes/commit.js" */
/** @import { Entity, Field, Values } from "../data/types.js" */
/** @import { FieldSet } from "../fields/form.js" */
/** @import { Visit } from "../shell/router.js" */
import { announce, commit, DoneBefore } from "../changes/commit.js";
import { difference } from "../changes/writes.js";
import { Problem } from "../data/api.js";
import { idOf, isBinned, isBookkeeping, may, writableFields } from "../data/catalog.js";
import { labelOf } from "../data/labels.js";
import { impliedTenant, isPerTenant, tenants } from "../data/tenants.js";
import { fieldSet } from "../fields/form.js";
import { valueView } from "../fields/value.js";
import { guardInput, navigate, urlObject } from "../shell/router.js";
import { newUrl, recordUrl } from "../shell/urls.js";
import { linkButton } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { pageForm } from "../ui/form.js";
import { caption, noun, words } from "../ui/format.js";
import { empty, facts, heading, missing, notice } from "../ui/page.js";
import { entityFor, fetchPermitted, fetchRecord, lastListUrl, trailTo } from "./entity.js";

/** A state changes only by its transitions. @param {Entity} entity @param {"create" | "update"} action */
export const formFields = (entity, action) =>
  writableFields(entity, action).filter(({ name }) => !entity.transitions.some(({ field }) => field === name));

/** @param {Visit} visit */
export function newPage({ parts: [name], signal }) {
  const entity = entityFor(name, "create");
  const values = { tenant_id: impliedTenant()?.id, ...urlObject("values") };
  const fixed = isPerTenant(entity) && tenants.length === 1 ? { tenant_id: values.tenant_id } : {};
  const fields = formFields(entity, "create")
    .filter((field) => !(field.name in fixed))
    .map((field) => (field.name === "tenant_id" && isPerTenant(entity) ? { ...field, required: true } : field));
  const form = fieldSet(fields, values, { entity: name });
  const cancel = may(entity, "read") ? lastListUrl(entity) : "/console";
  return [
    heading(`New ${noun(name)}`, { trail: trailTo(entity), about: entity.description }),
    editor(entity, form, { fixed, cancel, signal }),
  ];
}

/** @param {Visit} visit */
export async function editPage({ parts: [name, id], signal }) {
  const entity = entityFor(name, "update");
  const record = await fetchRecord(entity, id);
  if (isBinned(entity, record)) {
    const open = linkButton("Open it", recordUrl(name, id));
    return empty("bin", `This ${noun(name)} is in the bin`, "It can be edited once it is restored.", open);
  }
  const permitted = await fetchPermitted(entity, id);
  // A field that this record hides is not offered, even if the person may write it.
  const fields = formFields(entity, "update").filter(
    (field) => permitted.fields.includes(field.name) && (field.name in record || field.type === "secret"),
  );
  if (!fields.length) throw missing();
  const owners = entity.fields.filter((field) => field.references && record[field.name] && !fields.includes(field));
  const about = owners.map((field, at) => [
    at > 0 && " · ",
    caption(field.name, field),
    ": ",
    valueView(field, record[field.name]),
  ]);
  const form = fieldSet(fields, record, { entity: name, editing: true });
  return [
    heading(`Edit ${noun(name)}`, {
      trail: [...trailTo(entity), [labelOf(entity, record), recordUrl(name, id)]],
      about: about.length > 0 && about,
    }),
    editor(entity, form, { record, cancel: recordUrl(name, id), signal }),
  ];
}

/**
 * @param {Entity} entity @param {FieldSet} form
 * @param {{ record?: Values, fixed?: Values, cancel: string, signal: AbortSignal }} setting Without a `record`, its first
 *   save makes one.
 */
function editor(entity, form, { record, fixed, cancel, signal }) {
  const { name } = entity;
  const news = h("div");
  /** @type {Attempts} */
  const attempts = {};

  /** @param {Values} data */
  function send(data) {
    if (!record) return commit("create_record", { entity: name, data: { ...fixed, ...data } }, attempts);
    return commit("update_record", { entity: name, id: idOf(entity, record), data, version: record.version }, attempts);
  }

  /** From now on the form edits this record. @param {Values} saved @param {Values} data What was sent for it. */
  function goOnWith(saved, data) {
    record = saved;
    form.insist(Object.keys(data));
    page.querySelector("footer button")?.replaceChildren("Save");
  }

  /** @param {Values} data @returns {Promise<unknown>} */
  async function save(data) {
    fill(news);
    const isNew = !record;
    try {
      const saved = record && !Object.keys(data).length ? record : await send(data);
      // The audit keeps no secret to put back.
      const hasSecret = entity.fields.some((field) => field.type === "secret" && field.name in data);
      if (saved !== record) announce(isNew ? `${words(name)} created.` : "Saved.", !isNew && !hasSecret && saved);
      if (signal.aborted) return;
      // Someone who may not read it gets back only its key.
      if (!("version" in saved)) return await navigate(newUrl(name), { replace: true });
      if (!form.isAhead()) return await navigate(recordUrl(name, idOf(entity, saved)), { replace: true });
      goOnWith(saved, data);
      fill(news, notice("warning", "What you have typed since is not saved yet."));
    } catch (error) {
      if (error instanceof DoneBefore && may(entity, "update")) {
        goOnWith(error.result, error.args.data);
        return form.submit(save);
      }
      if (!(record && error instanceof Problem && ["stale_version", "not_found"].includes(error.code ?? "")))
        throw error;
      const newer = await fetchRecord(entity, idOf(entity, record));
      if (isBinned(entity, newer)) {
        const open = h("a", { href: recordUrl(name, idOf(entity, newer)), target: "_blank" }, "Restore it");
        fill(news, notice("warning", `This ${noun(name)} is in the bin now. `, open, ", and save again."));
        return news.scrollIntoView({ block: "center" });
      }
      fill(news, reconcile(entity, form, record, newer));
      record = newer;
      news.scrollIntoView({ block: "center" });
    }
  }

  if (!signal.aborted) guardInput(form.isDirty);
  const page = pageForm({
    body: [news, form.node],
    verb: record ? "Save" : "Create",
    submit: () => form.submit(save),
    others: linkButton("Cancel", cancel, { look: "quiet" }),
  });
  return page;
}

/**
 * Takes the other edit's values into the fields that the person has not touched, and points out the clashes.
 * @param {Entity} entity @param {FieldSet} form @param {Values} older @param {Values} newer
 */
function reconcile(entity, form, older, newer) {
  /** @param {Field} field */
  const differs = ({ name }) => JSON.stringify(older[name]) !== JSON.stringify(newer[name]);
  const changed = entity.fields.filter((field) => !isBookkeeping(field) && differs(field));
  for (const field of changed.filter(({ name }) => form.rows.has(name))) {
    const theirs = newer[field.name];
    if (!form.isChanged(field.name)) form.reset(field.name, theirs);
    else form.rows.get(field.name)?.tell(["Saving replaces their value: ", valueView(field, theirs)], "clash");
  }
  // Such a field is saved even if the person types its first value back.
  form.insist(changed.map(({ name }) => name).filter((name) => form.rows.has(name) && form.isChanged(name)));
  return notice(
    "warning",
    h("p", {}, h("strong", {}, "Someone changed this record while you were editing it. ")),
    h("p", {}, "Nothing of yours is saved yet, and what you typed is still here. Check it, and save again."),
    facts(
      changed.map((field) => [caption(field.name, field), difference(field, older[field.name], newer[field.name])]),
    ),
  );
}
