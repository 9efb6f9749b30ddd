// The pages that this person can go to, in the groups of the sidebar.

/** @import { Entity } from "../data/types.js" */
/** @import { IconName } from "../ui/icons.js" */
import { boot, may, modules, ownOperations } from "../data/catalog.js";
import { plural, words } from "../ui/format.js";
import { listUrl, newUrl } from "./urls.js";

/** @typedef {{ text: string, href: string, icon: IconName, entity?: string }} Destination */

export const has = {
  operations: () => ownOperations().length > 0,
  runs: () => boot.sees_automatic_runs || ownOperations().some((operation) => operation.background),
  tenants: () => boot.roles.tenant.length > 0,
};

/** Someone who may create but not read is led to the form. @param {Entity} entity */
export const entityUrl = (entity) => (may(entity, "read") ? listUrl(entity.name) : newUrl(entity.name));

/** @param {string} text @param {string} path @param {IconName} icon @returns {Destination} */
const page = (text, path, icon) => ({ text, href: `/console${path}`, icon });

/** @param {string} entity @param {IconName} icon @param {string} href @returns {Destination} */
const records = (entity, icon, href = listUrl(entity)) => ({ text: plural(words(entity)), href, icon, entity });

/** @returns {{ title: string, places: Destination[] }[]} */
export function destinations() {
  const general = [
    page("Overview", "", "home"),
    page("Approvals", "/proposals", "inbox"),
    page("Activity", "/activity", "activity"),
    has.operations() && page("Operations", "/operations", "operation"),
    has.runs() && page("Runs", "/runs", "run"),
    boot.has_schedules && page("Schedules", "/schedules", "activity"),
    boot.has_webhooks && page("Webhooks", "/webhooks", "upload"),
    boot.user.admin && page("Outbox", "/outbox", "inbox"),
  ];
  const access = [
    has.tenants() && page("Members", "/members", "people"),
    boot.user.admin && records("user", "person"),
    boot.user.admin && has.tenants() && records("tenant", "tenant"),
    page("Clients and tokens", "/clients", "key"),
    page("Connect a client", "/connect", "plug"),
    page("Tools", "/tools", "tools"),
  ];
  const own = [...modules()].map(([module, entities]) => ({
    title: words(module),
    places: entities.map((entity) => records(entity.name, "table", entityUrl(entity))),
  }));
  return [
    { title: "", places: general.filter((place) => place !== false) },
    ...own,
    { title: "Access", places: access.filter((place) => place !== false) },
  ];
}
