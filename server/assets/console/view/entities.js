// Learns of the entities that one result needs, since a view has no catalog to start from.

/** @import { Entity } from "../data/types.js" */
import { call } from "../data/api.js";
import { addEntity, entityNamed } from "../data/catalog.js";

/** @type {Map<string, Promise<void>>} */
const asked = new Map();

/** Nothing where the host or the rules refuse. @param {string | undefined} name */
export async function describe(name) {
  if (!name) return undefined;
  if (!asked.has(name))
    asked.set(
      name,
      call("get_entity_meta", { entity: name }).then(addEntity, () => {}),
    );
  await asked.get(name);
  return entityNamed(name);
}

/**
 * Describes what these fields or paths lead through and refer to.
 * @param {Entity | undefined} entity @param {string[]} paths @returns {Promise<unknown>}
 */
export const describeAlong = (entity, paths) =>
  Promise.all(
    paths.map(async (path) => {
      const [first, ...rest] = path.split(":")[0].split(".");
      if (!rest.length) return describe(entity?.fields.find(({ name }) => name === first)?.references);
      const next = await describe(entity?.relations.find(({ name }) => name === first)?.entity);
      return describeAlong(next, [rest.join(".")]);
    }),
  );
