// The forms that create and change a record. An edit that meets someone else's keeps what the person typed.

/** @import { Entity, Field, Values } from "../data/types.js" */
/** @import { FieldSet } from "../fields/form.js" */
/** @import { Visit } from "../shell/router.js" */
import { announce, commit } from "../changes/commit.js";
import { difference } from "../changes/writes.js";
import { idempotencyKey, Problem } from "../data/api.js";
import { idOf, isBookkeeping, may, writableFields } from "../data/catalog.js";
import { labelOf } from "../data/labels.js";
import { impliedTenant, isPerTenant, tenants } from "../data/tenants.js";
import { fieldSet } from "../fields/form.js";
import { valueView } from "../fields/value.js";
import { guardInput, navigate, urlObject } from "../shell/router.js";
import { listUrl, newUrl, recordUrl } from "../shell/urls.js";
import { linkButton } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { pageForm } from "../ui/form.js";
import { caption, noun, words } from "../ui/format.js";
import { facts, heading, notice } from "../ui/page.js";
import { entityFor, fetchRecord, trailTo } from "./entity.js";

/** A state changes only by its transitions. @param {Entity} entity @param {"create" | "update"} action */
const formFields = (entity, action) =>
  writableFields(entity, action).filter(({ name }) => !entity.transitions.some(({ field }) => field === name));

/** @param {Visit} visit */
export function newPage({ parts: [name] }) {
  const entity = entityFor(name, "create");
  const values = { tenant_id: impliedTenant()?.id, ...urlObject("values") };
  const fixed = isPerTenant(entity) && tenants.length === 1 ? { tenant_id: values.tenant_id } : {};
  const fields = formFields(entity, "create")
    .filter((field) => !(field.name in fixed))
    .map((field) => (field.name === "tenant_id" && isPerTenant(entity) ? { ...field, required: true } : field));
  const form = fieldSet(fields, values, { entity: name });
  const idempotency_key = idempotencyKey();

  /** @param {Values} data */
  async function create(data) {
    const record = await commit("create_record", { entity: name, data: { ...fixed, ...data }, idempotency_key });
    announce(`${words(name)} created.`, false);
    // Someone who may not read it gets back only its key.
    await navigate("version" in record ? recordUrl(name, idOf(entity, record)) : newUrl(name), { replace: true });
  }

  guardInput(form.isDirty);
  const cancel = linkButton("Cancel", may(entity, "read") ? listUrl(name) : "/console", { look: "quiet" });
  return [
    heading(`New ${noun(name)}`, { trail: trailTo(entity), about: entity.description }),
    pageForm({ body: form.node, verb: "Create", submit: () => form.submit(create), others: cancel }),
  ];
}

/** @param {Visit} visit */
export async function editPage({ parts: [name, id], signal }) {
  const entity = entityFor(name, "update");
  let record = await fetchRecord(entity, id);
  // A field that this record hides is not offered, even if the person may write it elsewhere.
  const fields = formFields(entity, "update").filter((field) => field.name in record || field.type === "secret");
  const form = fieldSet(fields, record, { entity: name, editing: true });
  const conflict = h("div");

  /** @param {Values} data */
  async function save(data) {
    fill(conflict);
    try {
      if (Object.keys(data).length) {
        const result = await commit("update_record", { entity: name, id, data, version: record.version });
        // The audit keeps no secret to put back.
        announce("Saved.", !fields.some((field) => field.type === "secret" && field.name in data) && result);
      }
    } catch (error) {
      if (!(error instanceof Problem && error.code === "stale_version")) throw error;
      const newer = await fetchRecord(entity, id);
      fill(conflict, reconcile(entity, form, record, newer));
      record = newer;
      return conflict.scrollIntoView({ block: "center" });
    }
    await navigate(recordUrl(name, id), { replace: true });
  }

  if (!signal.aborted) guardInput(form.isDirty);
  const cancel = linkButton("Cancel", recordUrl(name, id), { look: "quiet" });
  return [
    heading(`Edit ${noun(name)}`, { trail: [...trailTo(entity), [labelOf(entity, record), recordUrl(name, id)]] }),
    pageForm({ body: [conflict, form.node], verb: "Save", submit: () => form.submit(save), others: cancel }),
  ];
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
  return notice(
    "warning",
    h("p", {}, h("strong", {}, "Someone changed this record while you were editing it. ")),
    h("p", {}, "Nothing of yours is saved yet, and what you typed is still here. Check it, and save again."),
    facts(
      changed.map((field) => [caption(field.name, field), difference(field, older[field.name], newer[field.name])]),
    ),
  );
}
