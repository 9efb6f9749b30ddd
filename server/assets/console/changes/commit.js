// Makes a write for the person: shows it first where that is wise, and afterwards offers to take it back.

/** @import { Rehearsal, Values } from "../data/types.js" */
/** @import { Content } from "../ui/dom.js" */
import { Problem, call, idempotencyKey, isUnanswered, untilAnswered } from "../data/api.js";
import { confirmed, operationNamed } from "../data/catalog.js";
import { refreshWatchers } from "../data/events.js";
import { labelled } from "../data/labels.js";
import { errorView } from "../fields/value.js";
import { proposalUrl } from "../shell/urls.js";
import { button, linkButton } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { notice } from "../ui/page.js";
import { toast } from "../ui/toast.js";
import { previewView } from "./writes.js";

export const OUTDATED = "The records have changed since this was shown, so nothing was done.";

/**
 * @typedef {{ unanswered?: { operation: string, args: Values } }} Attempts What one form has sent without an answer.
 */

/** The form's earlier try has gone through, with other values than it has now. */
export class DoneBefore extends Error {
  /** @param {Values} args @param {Values} result */
  constructor(args, result) {
    super("Your earlier try went through, though its answer was lost. What you have changed since was not sent.");
    this.args = args;
    this.result = result;
  }
}

/** However often it is sent, it is done once. @param {string} operation @param {Values} given @param {Attempts} attempts */
async function sendOnce(operation, given, attempts) {
  if (!operationNamed(operation)?.input.properties?.idempotency_key) return call(operation, given);
  const earlier = attempts.unanswered;
  const args = { ...given, idempotency_key: earlier?.args.idempotency_key ?? idempotencyKey() };
  try {
    const result = await untilAnswered(() => call(operation, args));
    attempts.unanswered = undefined;
    return result;
  } catch (error) {
    if (isUnanswered(error)) attempts.unanswered ??= { operation, args };
    if (!earlier || !(error instanceof Problem) || error.errors[0]?.field !== "idempotency_key") throw error;
    const result = await call(earlier.operation, earlier.args);
    attempts.unanswered = undefined;
    throw new DoneBefore(earlier.args, result);
  }
}

/** @param {string} operation @param {Values} args @param {Attempts} attempts */
export async function commit(operation, args, attempts = {}) {
  const result = await sendOnce(operation, confirmed(operation, args), attempts).catch((error) => {
    if (!(error instanceof Problem && error.proposal_id)) throw error;
    toast("It waits for approval.", { action: linkButton("Open", proposalUrl(error.proposal_id), { look: "quiet" }) });
    throw error;
  });
  refreshWatchers();
  return result;
}

/**
 * What a write would do, and the approval with which it does just that or nothing.
 * @param {string} operation @param {Values} args @param {Record<string, string>} [headers]
 * @returns {Promise<Rehearsal>}
 */
export const rehearse = (operation, args, headers) =>
  call(operation, { ...args, dry_run: true, idempotency_key: undefined, _approval: "ask" }, headers);

/** Whether a write was refused because it would no longer do what was shown. @param {unknown} error */
export const isOutdated = (error) => error instanceof Problem && error.code === "confirmation_required";

/**
 * Shows what a write would do. `approve` makes it, unless that has changed: then it shows it anew, and throws.
 * @param {string} operation @param {Values} args @param {Attempts} attempts
 */
export async function review(operation, args, attempts = {}) {
  const node = h("div", { class: "stack" });
  let _approval = "";
  async function look() {
    const shown = await rehearse(operation, args);
    fill(node, await labelled(previewView(shown)));
    _approval = shown.approval;
  }
  async function approve() {
    try {
      return await commit(operation, { ...args, _approval }, attempts);
    } catch (error) {
      if (!isOutdated(error)) throw error;
      await look();
      throw new Error(`${OUTDATED} Above is what it would do now.`, { cause: error });
    }
  }
  await look();
  return { node, approve };
}

/**
 * Shows what a destructive write would do, or why it cannot be made, and makes it on the person's word.
 * @param {{ title: string, verb: string, operation: string, args: Values, warning?: Content }} write
 * @param {(result: Values) => unknown} done
 */
export async function askFirst({ title, verb, operation, args, warning }, done) {
  try {
    const { node, approve } = await review(operation, args);
    const body = [warning && notice("warning", warning), node];
    openDialog({ title, body, verb, danger: true, submit: async () => void done(await approve()) });
  } catch (error) {
    openDialog({ title, body: await labelled(notice("problem", errorView(error))) });
  }
}

/** Adds what an undo could not bring back. @param {string} text @param {Values} result */
export const undone = (text, { _note }) => (_note ? `${text} ${_note}` : text);

/** Says that a write is done. @param {string} text @param {Values | false} undoable Its result, to offer an undo. */
export function announce(text, undoable) {
  const change = undoable && undoable._change_id;
  async function undo() {
    toast(undone("Undone.", await commit("undo_changes", { change_ids: [change] })));
  }
  toast(text, { action: change && button("Undo", undo, { icon: "undo", look: "quiet" }) });
}
