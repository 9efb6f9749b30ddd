// The records that refer to one record, a card for each relation.

/** @import { Entity, Relation, Values } from "../data/types.js" */
import { call } from "../data/api.js";
import { entityNamed, may } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { listUrl, newUrl } from "../shell/urls.js";
import { linkButton } from "../ui/buttons.js";
import { noun, number, words } from "../ui/format.js";
import { badge, card, faint, padded } from "../ui/page.js";
import { region } from "../ui/region.js";
import { columnsOf } from "./columns.js";
import { grid } from "./grid.js";

const SHOWN = 10;

/** @param {Entity} entity @param {Values} record @param {AbortSignal} signal */
export function relatedCards(entity, record, signal) {
  return entity.relations.flatMap((relation) => {
    const target = entityNamed(relation.entity);
    if (!relation.on_delete || !target || !may(target, "read")) return [];
    const pairs = Object.entries(relation.pairs ?? { [entity.key[0]]: relation.field });
    if (pairs.some(([here]) => record[here] == null)) return [];
    const filter = Object.fromEntries(pairs.map(([here, there]) => [there, record[here]]));
    return [relatedCard(relation, target, filter, entity.existing ? {} : record, signal)];
  });
}

/**
 * @param {Relation} relation @param {Entity} target @param {Values} filter @param {Values} parent
 * @param {AbortSignal} signal
 */
function relatedCard(relation, target, filter, { tenant_id, deleted_at: binned }, signal) {
  const list = region(async () => {
    const { records, total } = await call("list_records", { entity: target.name, filter, limit: SHOWN, count: true });
    const columns = columnsOf(target).filter(
      ({ name }) => name !== relation.field && !(tenant_id && name === "tenant_id"),
    );
    const adding = newUrl(target.name, { tenant_id, ...filter });
    const add = linkButton("Add", adding, { icon: "plus" });
    add.ariaLabel = `Add ${noun(target.name)}`;
    const actions = [
      total > 0 &&
        linkButton("See all", listUrl(target.name, { filter }), {
          look: "quiet",
        }),
      !binned && may(target, "create") && (relation.many || !total) && add,
    ];
    const body = total ? grid(target, columns, records) : padded(faint("None."));
    return card([words(relation.name), " ", badge(number(total))], body, actions);
  });
  watch("change", (entry) => entry.entity === target.name, list.refresh, signal);
  return list;
}
