// Takes changes back: one, or all that a client has made since some moment.

/** @import { AuditEntry, Field, Values } from "../data/types.js" */
import { announce, askFirst, review, undone } from "../changes/commit.js";
import { gist } from "../changes/writes.js";
import { call, sentence } from "../data/api.js";
import { boot, entityNamed, isBuiltIn, may, operationNamed } from "../data/catalog.js";
import { fieldSet } from "../fields/form.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { counted, exactTime, number, time } from "../ui/format.js";
import { faint, notice } from "../ui/page.js";
import { region } from "../ui/region.js";

/** The server's limits for one undo. */
const [MOST_CHANGES, MOST_WRITES] = [1000, 10_000];
const HOUR_MS = 3_600_000;
/** @type {Record<string, string[]>} */
const REVERSED_BY = { create: ["delete"], restore: ["delete"], update: ["update"], delete: ["restore", "create"] };

/** Rules out what the server would surely refuse. It has the last word on the rest. @param {AuditEntry[]} entries */
export function mightUndo(entries) {
  const operation = operationNamed(entries[0].operation);
  if (!operationNamed("undo_changes") || operation?.outside_effects) return false;
  if (entries.some(({ action, entity, erased }) => action === "purge" || entity === "invitation" || erased))
    return false;
  if (entries.some(({ action, secrets }) => action === "update" && secrets?.length)) return false;
  if (boot.user.admin || (operation && !operation.builtin)) return true;
  return entries.some(({ action, entity: name }) => {
    const entity = entityNamed(name);
    return entity && !isBuiltIn(entity) && REVERSED_BY[action]?.some((reverse) => may(entity, reverse));
  });
}

/** @param {string} change */
export function undoOne(change) {
  const write = { title: "Undo this change?", verb: "Undo", operation: "undo_changes", args: { change_ids: [change] } };
  return askFirst(write, (result) => announce(undone("Undone.", result), false));
}

/** Asks whose changes are meant. @param {{ client?: string, actor?: string, since?: string }} known */
export function askWhatToUndo({ client, actor, since = new Date(Date.now() - HOUR_MS).toISOString() }) {
  /** @type {Field[]} */
  const fields = [
    { name: "client", type: "text", required: true, description: "Its name, as Activity shows it." },
    { name: "since", type: "timestamp", required: true },
    { name: "person", type: "text", description: "An email. Leave it empty for everyone who used that client." },
  ];
  const form = fieldSet(fields, { client, since, person: actor }, { brief: true });
  const submit = () => form.submit(({ person, ...rest }) => undoSince({ ...rest, actor: person }));
  openDialog({ title: "Undo what a client did", body: form.node, verb: "Preview", submit });
}

/** @param {Values} query Its `client`, `since` and perhaps `actor`. */
export async function undoSince(query) {
  const changes = await changesOf(query);
  if (!changes.length) throw new Error(`${query.client} has changed nothing since ${exactTime(query.since)}.`);
  // One change that is already undone would block all the others, so each can be left out.
  const boxes = changes.map((entries) =>
    h("input", { type: "checkbox", value: entries[0].change_id, checked: mightUndo(entries) }),
  );
  const args = () => ({ change_ids: boxes.filter((box) => box.checked).map((box) => box.value) });
  /** The preview of each choice of changes. @type {Map<string, () => Promise<Values>>} */
  const approvals = new Map();
  const outcome = region(async () => {
    const chosen = args();
    if (!chosen.change_ids.length) return h("p", {}, "Choose at least one change.");
    try {
      const { node, approve } = await review("undo_changes", chosen);
      approvals.set(chosen.change_ids.join(), approve);
      return node;
    } catch (error) {
      approvals.delete(chosen.change_ids.join());
      return notice("problem", sentence(error));
    }
  });
  const choices = changes.map((entries, at) =>
    h("label", { class: "check" }, boxes[at], h("span", {}, gist(entries)), faint(time(entries[0].at))),
  );
  await outcome.loaded;
  async function submit() {
    const { change_ids } = args();
    const approve = approvals.get(change_ids.join());
    if (!approve || outcome.node.ariaBusy) return false;
    return announce(undone(`Undid ${counted(change_ids.length, "change")}.`, await approve()), false);
  }
  const about = `${counted(changes.length, "change")} since ${exactTime(query.since)}`;
  const body = [
    h("p", {}, about, query.actor && `, as ${query.actor}`, ":"),
    h("div", { class: "choices", onchange: outcome.reload }, choices),
    outcome.node,
  ];
  openDialog({ title: `Undo what ${query.client} did?`, body, verb: "Undo", danger: true, submit });
}

/** The entries of each change, newest first. @param {Values} query */
async function changesOf(query) {
  /** @type {AuditEntry[]} */
  const entries = [];
  let cursor;
  do {
    const page = await call("get_audit", { ...query, newest_first: true, limit: 1000, cursor });
    entries.push(...page.entries);
    cursor = page.next_cursor;
  } while (cursor && entries.length <= MOST_WRITES);
  const changes = [...Map.groupBy(entries, (entry) => entry.change_id).values()];
  if (entries.length <= MOST_WRITES && changes.length <= MOST_CHANGES) return changes;
  const limit = `${number(MOST_CHANGES)} changes and ${number(MOST_WRITES)} writes`;
  throw new Error(`One undo takes at most ${limit}. Choose a later moment.`);
}
