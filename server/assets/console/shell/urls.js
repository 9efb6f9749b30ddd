// The console's addresses. The server builds `_web_url` from the same patterns.

/** @import { Values } from "../data/types.js" */

/** The path that the server is under, or nothing. Addresses get it only as they go to the browser. */
const ROOT = document.documentElement.dataset.root?.slice(0, -1) ?? "";

/** @param {string} url */
export const rooted = (url) => (/^\/(?!\/)/.test(url) ? ROOT + url : url);

/** The path of an address on this server, without that. @param {{ pathname: string }} url */
export const pathOf = ({ pathname } = location) => (pathname.startsWith(`${ROOT}/`) ? pathname.slice(ROOT.length) : "");

/** Empty parameters are left out, and objects travel as JSON. @param {string} path @param {Values} parameters */
export function withQuery(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(
    given.map(([name, value]) => [name, typeof value === "object" ? JSON.stringify(value) : String(value)]),
  );
  return given.length ? `${path}?${query}` : path;
}

/** @param {string} entity @param {Values} [query] */
export const listUrl = (entity, query) => withQuery(`/console/records/${entity}`, query);

/** @param {string} entity @param {unknown} id */
export const recordUrl = (entity, id) => `/console/records/${entity}/${encodeURIComponent(String(id))}`;

/** @param {string} entity @param {unknown} id */
export const editUrl = (entity, id) => `${recordUrl(entity, id)}/edit`;

/** @param {string} entity @param {Values} [values] */
export const newUrl = (entity, values) => withQuery(`/console/new/${entity}`, { values });

/** @param {string} entity @param {Values} [query] */
export const chartUrl = (entity, query) => withQuery(`/console/charts/${entity}`, query);

/** @param {Values} [query] */
export const activityUrl = (query) => withQuery("/console/activity", query);

/** @param {string} name @param {Values} [values] */
export const operationUrl = (name, values) => withQuery(`/console/operations/${name}`, { values });

/** @param {string} id */
export const runUrl = (id) => `/console/runs/${id}`;

/** @param {string} id */
export const proposalUrl = (id) => `/console/proposals/${id}`;

export const NEW_TOKEN_URL = "/account?open=token#token";

/** The path and query of a URL that leads into this console, and otherwise nothing. @param {string} href */
export function consolePath(href) {
  const url = URL.parse(rooted(href), location.href);
  const inside = url?.origin === location.origin && /^\/console(\/|$)/.test(pathOf(url));
  return inside ? pathOf(url) + url.search : undefined;
}
