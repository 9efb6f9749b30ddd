// Runs one operation: a form from its input schema, a preview of what it would write, and its result.

/** @import { Attempts } from "../changes/commit.js" */
/** @import { Operation, Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
/** @import { Content } from "../ui/dom.js" */
import { announce, commit, DoneBefore, review } from "../changes/commit.js";
import { writesView } from "../changes/writes.js";
import { call, idempotencyKey } from "../data/api.js";
import { boot, canPreview, fieldNamed, idOf, isBookkeeping, ownOperations } from "../data/catalog.js";
import { impliedTenant } from "../data/tenants.js";
import { fieldSet } from "../fields/form.js";
import { argumentFields } from "../fields/schema.js";
import { reference, valueView } from "../fields/value.js";
import { navigate, urlObject } from "../shell/router.js";
import { activityUrl, runUrl } from "../shell/urls.js";
import { linkButton } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { pageForm } from "../ui/form.js";
import { caption, words } from "../ui/format.js";
import { card, facts, faint, heading, missing, notice, padded } from "../ui/page.js";
import { region } from "../ui/region.js";
import { resultView } from "../ui/result.js";
import { traits } from "./list.js";

/** The last form, as the person left it. @type {{ token: string, content: Content } | undefined} */
let kept;

/** Back leads to the very form that was left, so that a link in a preview can be followed. @param {Visit} visit */
export function operationPage({ parts: [name] }) {
  if (!kept || history.state?.kept !== kept.token) kept = { token: idempotencyKey(), content: operationForm(name) };
  history.replaceState({ kept: kept.token }, "");
  return kept.content;
}

/** @param {string} name */
function operationForm(name) {
  const operation = ownOperations().find((each) => each.name === name);
  if (!operation) throw missing();
  const { title, description, read_only, background, takes_confirm } = operation;
  const fields = argumentFields(operation);
  const form = fieldSet(fields, { tenant_id: impliedTenant()?.id, ...urlObject("values") }, { operation: name });
  const outcome = h("div", { class: "stack outcome" });

  /** @param {Values} result */
  function show(result) {
    if (background && outcome.isConnected) return navigate(runUrl(result.run_id));
    if (background) return announce(`${title} has started.`, false);
    fill(
      outcome,
      card("Result", padded(recordView(result) ?? resultView(result))),
      result?._change_id && changeCard(result._change_id),
    );
    outcome.scrollIntoView({ block: "start" });
    if (!read_only) announce(`${title}: done.`, false);
  }

  /** @param {Values} args */
  const run = async (args) => show(await commit(name, args));

  /** @type {Attempts} */
  const attempts = {};
  /** @param {Values} args */
  const ask = async (args) => {
    const { node: body, approve } = canPreview(operation)
      ? await review(name, args, attempts)
      : { node: withoutPreview(operation, args), approve: () => commit(name, args, attempts) };
    /** @param {unknown} error */
    async function showEarlier(error) {
      if (error instanceof DoneBefore) await show(error.result);
      throw error;
    }
    const submit = () => approve().then(show, showEarlier);
    if (!outcome.isConnected) return;
    openDialog({ title: `${title}?`, body, verb: "Run", danger: takes_confirm, submit });
  };

  const verb = read_only ? "Run" : canPreview(operation) ? "Preview" : "Review";
  const body = [form.node, !fields.length && faint("It takes no arguments.")];
  return [
    heading(title, { trail: [["Operations", "/console/operations"]], about: description }),
    pageForm({ body, verb, submit: () => form.submit(read_only ? run : ask), others: traits(operation) }),
    outcome,
  ];
}

/** @param {Operation} operation @param {Values} args */
function withoutPreview({ outside_effects }, args) {
  const why = outside_effects
    ? notice("warning", "It acts outside this application, so it can be neither previewed nor undone.")
    : notice("info", "It runs in the background, so its changes cannot be previewed.");
  return [why, resultView(args)];
}

/** A result that has the fields of just one entity is one of its records. @param {Values} result */
function recordView(result) {
  const names = Object.keys(result).filter((name) => !name.startsWith("_"));
  const alike = boot.entities.filter(
    (entity) =>
      [...entity.key, "version"].every((name) => name in result) && names.every((name) => fieldNamed(entity, name)),
  );
  if (alike.length !== 1) return undefined;
  const [entity] = alike;
  const fields = entity.fields.filter(
    (field) => field.name in result && !isBookkeeping(field) && !entity.key.includes(field.name),
  );
  /** @type {[string, Content][]} */
  const rows = fields.map((field) => [caption(field.name, field), valueView(field, result[field.name])]);
  return facts([[words(entity.name), reference(entity.name, idOf(entity, result))], ...rows]);
}

/** @param {string} change_id */
function changeCard(change_id) {
  const writes = region(async () => {
    const { entries } = await call("get_audit", { change_id, limit: 100 });
    return padded(entries.length ? writesView(entries, { first: 10 }) : faint("No record that you can see."));
  });
  return card("What it changed", writes.node, linkButton("Open in Activity", activityUrl({ change_id })));
}
