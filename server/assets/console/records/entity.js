// Finds the entity and the record that an address names.

/** @import { Entity, Permitted, Values } from "../data/types.js" */
import { call, request } from "../data/api.js";
import { boot, entityNamed, may } from "../data/catalog.js";
import { listUrl, withQuery } from "../shell/urls.js";
import { plural, words } from "../ui/format.js";
import { missing } from "../ui/page.js";

/** @param {string} name @param {string} action What the page is for. */
export function entityFor(name, action) {
  const entity = entityNamed(name);
  if (!entity || !may(entity, action)) throw missing();
  return entity;
}

/** @param {Entity} entity @param {string} id @returns {Promise<Values>} */
export const fetchRecord = (entity, id) =>
  call("get_record", { entity: entity.name, id, deleted: entity.soft_delete ? "include" : undefined });

/** @param {Entity} entity @param {string} id @returns {Promise<Permitted>} */
export const fetchPermitted = (entity, id) => request(withQuery(`/console/api/permitted/${entity.name}`, { id }));

/** The search, filter and order with which each entity's table was last shown in this tab. @param {Entity} entity */
const lastList = (entity) => `onefold.list.${boot.user.id}.${entity.name}`;

/** @param {Entity} entity */
export function rememberList(entity) {
  const query = new URLSearchParams(location.search);
  query.delete("cursor");
  sessionStorage.setItem(lastList(entity), listUrl(entity.name, Object.fromEntries(query)));
}

/** @param {Entity} entity */
export const lastListUrl = (entity) => sessionStorage.getItem(lastList(entity)) ?? listUrl(entity.name);

/** @param {Entity} entity */
export const titleOf = (entity) => plural(words(entity.name));

/** @param {Entity} entity @returns {[text: string, href: string][]} */
export const trailTo = (entity) => (may(entity, "read") ? [[titleOf(entity), lastListUrl(entity)]] : []);
