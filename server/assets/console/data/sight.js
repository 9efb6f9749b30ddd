// Notices that a record on the page has left the person's sight. No event can tell that, since they may not see it.

/** @import { Entity, Values } from "./types.js" */
import { call } from "./api.js";
import { boot } from "./catalog.js";

const EVERY_MS = 5000;

/** @param {Entity} entity @param {() => Values[]} shown @param {() => unknown} refresh @param {AbortSignal} signal */
export function watchSight(entity, shown, refresh, signal) {
  const { name, key, soft_delete } = entity;
  if (boot.user.admin || !key.length || signal.aborted) return;
  async function look() {
    const records = shown();
    if (document.hidden || !records.length) return;
    /** @param {Values} record */
    const same = (record) => Object.fromEntries(key.map((part) => [part, record[part]]));
    const filter = key.length > 1 ? { or: records.map(same) } : { [key[0]]: { in: records.map((it) => it[key[0]]) } };
    const query = { entity: name, filter, fields: key, limit: records.length };
    const found = await call("list_records", { ...query, deleted: soft_delete ? "include" : undefined });
    if (found.records.length < records.length) await refresh();
  }
  // The next look may succeed.
  const timer = setInterval(() => look().catch(() => undefined), EVERY_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}
