// The ranks of tenant roles, and what the tables of members and invitations share.

import { boot } from "../data/catalog.js";
import { impliedTenant, tenants } from "../data/tenants.js";
import { words } from "../ui/format.js";
import { badge } from "../ui/page.js";

/** 0 is the highest. @param {string | null | undefined} role */
export const rank = (role) => boot.roles.tenant.indexOf(role ?? "");

/** An admin acts as an owner. @param {string} tenant_id */
export const ownRank = (tenant_id) => (boot.user.admin ? 0 : rank(tenants.find(({ id }) => id === tenant_id)?.role));

/** What the person may use follows from their memberships, so the console starts again. */
export const restart = () => location.reload();

/** @param {string} role */
export const roleBadge = (role) => badge(words(role), `hue hue-${Math.max(rank(role), 0) % 6}`);

/** The tenant's column is left out where there is just one. @template T @param {T} cell */
export const perTenant = (cell) => (impliedTenant() ? [] : [cell]);
