// The tenants within the person's reach, and the one to which this tab is narrowed.

/** @import { Entity, Values } from "./types.js" */
import { call } from "./api.js";
import { boot, fieldNamed } from "./catalog.js";
import { watch } from "./events.js";

// Kept for each tab, so that a link which opens a new one shows the records of every tenant.
const STORED = "onefold.tenant";

/** @typedef {{ id: string, name: string, role?: string | null }} Tenant */

/** @type {Tenant[]} */
export let tenants = [];

/** Fires `change` when the list or the choice changes. */
export const tenancy = new EventTarget();

export async function loadTenants() {
  if (!boot.roles.tenant.length) return;
  const { tenants: found, records } = boot.user.admin
    ? await call("list_records", { entity: "tenant", sort: ["name"], fields: ["name"], limit: 1000 })
    : await call("list_tenants");
  if (JSON.stringify(found ?? records) === JSON.stringify(tenants)) return;
  tenants = found ?? records;
  tenancy.dispatchEvent(new Event("change"));
}

/** Keeps the list as the server has it. A failed look leaves the last list. */
export function followTenants() {
  const reload = () => loadTenants().catch(() => undefined);
  watch("change", ({ entity }) => entity === "tenant", reload, new AbortController().signal);
}

export const chosenTenant = () => tenants.find(({ id }) => id === sessionStorage.getItem(STORED));

/** The tenant that a new record goes to, where there is no doubt. */
export const impliedTenant = () => (tenants.length === 1 ? tenants[0] : chosenTenant());

/** @param {string} id Empty for all tenants. */
export function chooseTenant(id) {
  sessionStorage.setItem(STORED, id);
  tenancy.dispatchEvent(new Event("change"));
}

/** @param {Entity} entity */
export const isPerTenant = (entity) => fieldNamed(entity, "tenant_id")?.references === "tenant";

/** Narrows a filter to the chosen tenant. @param {Entity} entity @param {Values} [filter] */
export function withinTenant(entity, filter) {
  const tenant = isPerTenant(entity) && chosenTenant();
  if (!tenant) return filter;
  return filter ? { and: [filter, { tenant_id: tenant.id }] } : { tenant_id: tenant.id };
}
