// What a person does to records without a form: transitions, deleting, restoring and erasing.

/** @import { Entity, Transition, Values } from "../data/types.js" */
import { announce, askFirst, commit } from "../changes/commit.js";
import { boot, idOf, isBuiltIn, may } from "../data/catalog.js";
import { labelOf } from "../data/labels.js";
import { counted, noun, words } from "../ui/format.js";

/** Whether a delete can be taken back by this person. @param {Entity} entity */
const mayBringBack = (entity) =>
  (boot.user.admin || !isBuiltIn(entity)) && may(entity, entity.soft_delete ? "restore" : "create");

/** @param {Entity} entity */
const deleted = (entity) => (entity.soft_delete ? "Moved to the bin" : "Deleted");

/** @param {Entity} entity @param {Values} record @param {Transition} transition */
export async function makeTransition(entity, record, { name, field, to }) {
  await commit("update_record", { entity: entity.name, id: idOf(entity, record), transition: name });
  announce(`${words(field)} is now ${noun(to)}.`, false);
}

/** @param {Entity} entity @param {Values} record @param {() => unknown} then */
export function deleteRecord(entity, record, then) {
  const args = { entity: entity.name, id: idOf(entity, record), version: record.version };
  const title = `Delete ${labelOf(entity, record)}?`;
  return askFirst({ title, verb: "Delete", operation: "delete_record", args }, (result) => {
    announce(`${deleted(entity)}.`, mayBringBack(entity) && result);
    then();
  });
}

/** @param {Entity} entity @param {string[]} ids @param {() => unknown} then */
export function deleteRecords(entity, ids, then) {
  const [args, some] = [{ entity: entity.name, ids }, counted(ids.length, entity.name)];
  return askFirst({ title: `Delete ${some}?`, verb: "Delete", operation: "bulk_delete_records", args }, (result) => {
    announce(`${deleted(entity)}: ${some}.`, mayBringBack(entity) && result);
    then();
  });
}

/** @param {Entity} entity @param {Values} record @param {() => unknown} then */
export function eraseRecord(entity, record, then) {
  const args = { entity: entity.name, id: idOf(entity, record), purge: true };
  const warning =
    "This erases the record, those that cascade from it and their values in the audit. It cannot be undone.";
  const title = `Erase ${labelOf(entity, record)} for good?`;
  return askFirst({ title, verb: "Erase", operation: "delete_record", args, warning }, () => {
    announce("Erased.", false);
    then();
  });
}

/** @param {Entity} entity @param {string[]} ids */
export async function restoreRecords(entity, ids) {
  const steps = ids.map((id) => ({ action: "restore", entity: entity.name, id }));
  const result = await (ids.length === 1
    ? commit("restore_record", { entity: entity.name, id: ids[0] })
    : commit("apply_changes", { steps }));
  announce(`Restored ${counted(ids.length, entity.name)}.`, may(entity, "delete") && result);
}
