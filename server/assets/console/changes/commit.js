// Makes a write for the person: shows it first where that is wise, and afterwards offers to take it back.

/** @import { Values } from "../data/types.js" */
/** @import { Content } from "../ui/dom.js" */
import { call, sentence } from "../data/api.js";
import { confirmed } from "../data/catalog.js";
import { refreshWatchers } from "../data/events.js";
import { labelled } from "../data/labels.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { notice } from "../ui/page.js";
import { toast } from "../ui/toast.js";
import { previewView } from "./writes.js";

/** @param {string} operation @param {Values} args */
export async function commit(operation, args) {
  const result = await call(operation, confirmed(operation, args));
  refreshWatchers();
  return result;
}

/** What a write would do, from a dry run. @param {string} operation @param {Values} args */
export async function preview(operation, args) {
  const { changes } = await call(operation, { ...args, dry_run: true });
  return labelled(previewView(changes));
}

/**
 * Shows what a destructive write would do, or why it cannot be made, and makes it on the person's word.
 * @param {{ title: string, verb: string, operation: string, args: Values, warning?: Content }} write
 * @param {(result: Values) => unknown} done
 */
export async function askFirst({ title, verb, operation, args, warning }, done) {
  try {
    const body = [warning && notice("warning", warning), await preview(operation, args)];
    openDialog({ title, body, verb, danger: true, submit: async () => void done(await commit(operation, args)) });
  } catch (error) {
    openDialog({ title, body: notice("problem", sentence(error)) });
  }
}

/** Says that a write is done. @param {string} text @param {Values | false} undoable Its result, to offer an undo. */
export function announce(text, undoable) {
  const change = undoable && undoable._change_id;
  async function undo() {
    await commit("undo_changes", { change_ids: [change] });
    toast("Undone.");
  }
  toast(text, { action: change && button("Undo", undo, { icon: "undo", look: "quiet" }) });
}
