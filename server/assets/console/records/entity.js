// Finds the entity and the record that an address names.

/** @import { Entity, Values } from "../data/types.js" */
import { call } from "../data/api.js";
import { entityNamed, may } from "../data/catalog.js";
import { listUrl } from "../shell/urls.js";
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

/** @param {Entity} entity */
export const titleOf = (entity) => plural(words(entity.name));

/** @param {Entity} entity @returns {[text: string, href: string][]} */
export const trailTo = (entity) => (may(entity, "read") ? [[titleOf(entity), listUrl(entity.name)]] : []);
