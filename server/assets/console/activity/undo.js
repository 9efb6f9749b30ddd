// Takes changes back: one, or all that a client has made since some moment.

/** @import { AuditEntry, Field, Values } from "../data/types.js" */
import { announce, askFirst, review, undone } from "../changes/commit.js";
import { gist } from "../changes/writes.js";
import { call, recordsNamedBy, request } from "../data/api.js";
import { operationNamed } from "../data/catalog.js";
import { fieldSet } from "../fields/form.js";
import { errorView } from "../fields/value.js";
import { openDialog } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { counted, exactTime, noun, number, plural, time } from "../ui/format.js";
import { badge, faint, notice } from "../ui/page.js";
import { region } from "../ui/region.js";

/** The server's limits for one undo. */
const [MOST_CHANGES, MOST_WRITES] = [1000, 10_000];
const HOUR_MS = 3_600_000;
const ASKED_AT_ONCE = 100;

/**
 * The ids of the changes that stand, and that the person has the right to undo.
 * @param {AuditEntry[][]} changes @returns {Promise<Set<string>>}
 */
export async function undoableAmong(changes) {
  if (!operationNamed("undo_changes")) return new Set();
  const ids = changes.filter(([{ undone_by }]) => !undone_by).map(([{ change_id }]) => change_id);
  const found = [];
  while (ids.length) {
    found.push(...(await request("/console/api/undoable", { body: { ids: ids.splice(0, ASKED_AT_ONCE) } })).ids);
  }
  return new Set(found);
}

/** @param {string} change */
export function undoOne(change) {
  const write = { title: "Undo this change?", verb: "Undo", operation: "undo_changes", args: { change_ids: [change] } };
  return askFirst(write, (result) => announce(undone("Undone.", result), false));
}

/** Asks whose changes are meant. @param {Values} known What Activity is narrowed to. */
export function askWhatToUndo({ client, actor, entity, id, since = new Date(Date.now() - HOUR_MS).toISOString() }) {
  /** @type {Field[]} */
  const fields = [
    { name: "client", type: "text", required: true, description: "Its name, as Activity shows it." },
    { name: "since", type: "timestamp", required: true },
    { name: "person", type: "text", description: "An email. Leave it empty for everyone who used that client." },
  ];
  const form = fieldSet(fields, { client, since, person: actor }, { brief: true });
  const submit = () => form.submit(({ person, ...rest }) => undoSince({ ...rest, entity, id, actor: person }));
  openDialog({ title: "Undo what a client did", body: form.node, verb: "Preview", submit, stop: () => true });
}

/** @param {Values} query Its `client`, `since` and perhaps `actor`, `entity` and `id`. */
export async function undoSince(query) {
  const changes = await changesOf(query);
  if (!changes.length) throw new Error(`${query.client} has changed nothing since ${exactTime(query.since)}.`);
  const undoable = await undoableAmong(changes);
  // To undo an undo would bring back what it has taken away.
  for (const [{ undone_by = "" }] of changes) undoable.delete(undone_by);
  const boxes = changes.map(([{ change_id, undone_by }]) =>
    h("input", { type: "checkbox", value: change_id, checked: undoable.has(change_id), disabled: Boolean(undone_by) }),
  );
  const marks = changes.map(([{ undone_by }]) => h("span", {}, undone_by && badge("Undone")));
  /** @param {{ entity: string, id: string }[]} records Those that have changed since. */
  function markInTheWay(records) {
    changes.forEach((entries, at) => {
      const blocks = entries.some((entry) =>
        records.some(({ entity, id }) => entry.entity === entity && entry.id === id),
      );
      if (!boxes[at].disabled) fill(marks[at], blocks && boxes[at].checked && badge("In the way", "bad"));
    });
  }
  const args = () => ({ change_ids: boxes.filter((box) => box.checked).map((box) => box.value) });
  /** The preview of each choice of changes. @type {Map<string, () => Promise<Values>>} */
  const approvals = new Map();
  const outcome = region(async () => {
    const chosen = args();
    markInTheWay([]);
    if (!chosen.change_ids.length) return h("p", {}, "Choose at least one change.");
    try {
      const { node, approve } = await review("undo_changes", chosen);
      approvals.set(chosen.change_ids.join(), approve);
      return node;
    } catch (error) {
      approvals.delete(chosen.change_ids.join());
      markInTheWay(recordsNamedBy(error));
      return notice("problem", errorView(error));
    }
  });
  const choices = changes.map((entries, at) =>
    h("label", { class: "check" }, boxes[at], h("span", {}, gist(entries)), marks[at], faint(time(entries[0].at))),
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
    h(
      "p",
      {},
      about,
      query.entity && ` to ${plural(noun(query.entity))}`,
      query.actor?.includes("@") && `, as ${query.actor}`,
      ":",
    ),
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
