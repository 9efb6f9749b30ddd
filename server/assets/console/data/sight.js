// Notices that a record on the page has left the person's sight. No event can tell that, since they may not see it.

/** @import { Entity, Values } from "./types.js" */
import { call } from "./api.js";
import { boot } from "./catalog.js";

const EVERY_MS = 5000;

/** For what changes without an event. @param {() => Promise<unknown>} look @param {AbortSignal} signal */
export function lookAgain(look, signal) {
  if (signal.aborted) return;
  // The next look may succeed.
  const timer = setInterval(() => document.hidden || look().catch(() => undefined), EVERY_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}

/**
 * For a list of changes. `shown` gives its query, and the changes that it has.
 * @param {() => [Values, Values[]]} shown @param {() => unknown} refresh @param {AbortSignal} signal
 */
export function watchChangesInSight(shown, refresh, signal) {
  async function look() {
    const [query, changes] = shown();
    if (!changes.length) return;
    const now = await call("get_audit", { ...query, newest_first: true, by_change: true, limit: changes.length });
    if (JSON.stringify(now.changes) !== JSON.stringify(changes)) await refresh();
  }
  if (!boot.user.admin) lookAgain(look, signal);
}

/** @param {Entity} entity @param {() => Values[]} shown @param {() => unknown} refresh @param {AbortSignal} signal */
export function watchSight(entity, shown, refresh, signal) {
  const { name, key, soft_delete } = entity;
  if (boot.user.admin || !key.length) return;
  async function look() {
    const records = shown();
    if (!records.length) return;
    /** @param {Values} record */
    const same = (record) => Object.fromEntries(key.map((part) => [part, record[part]]));
    const filter = key.length > 1 ? { or: records.map(same) } : { [key[0]]: { in: records.map((it) => it[key[0]]) } };
    const query = { entity: name, filter, fields: key, limit: records.length };
    const found = await call("list_records", { ...query, deleted: soft_delete ? "include" : undefined });
    if (found.records.length < records.length) await refresh();
  }
  lookAgain(look, signal);
}
