// The records that refer to one record, a card for each relation.

/** @import { Entity, Relation, Values } from "../data/types.js" */
import { call } from "../data/api.js";
import { computedAmong, entityNamed, isBinned, may } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { watchSight } from "../data/sight.js";
import { listUrl, newUrl } from "../shell/urls.js";
import { linkButton } from "../ui/buttons.js";
import { noun, number, words } from "../ui/format.js";
import { badge, card, faint, padded } from "../ui/page.js";
import { region } from "../ui/region.js";
import { columnsOf } from "./columns.js";
import { conversation, messageField } from "./conversation.js";
import { grid } from "./grid.js";

const SHOWN = 10;

/**
 * @typedef {object} Related
 * @property {Relation} relation
 * @property {Entity} target
 * @property {Values} filter The fields by which they refer to the record.
 * @property {unknown} tenant_id
 * @property {() => string | false} binnedAt When the record went to the bin, if it is there.
 * @property {() => Values} query Selects them. For a record in the bin they are those that went with it.
 */

/** @param {Entity} entity @param {() => Values} present The record as it is now. @param {AbortSignal} signal */
export function relatedCards(entity, present, signal) {
  const record = present();
  const binnedAt = () => isBinned(entity, present()) && present().deleted_at;
  return entity.relations
    .flatMap((relation) => {
      const target = entityNamed(relation.entity);
      if (!relation.on_delete || !target || !may(target, "read")) return [];
      const pairs = Object.entries(relation.pairs ?? { [entity.key[0]]: relation.field });
      if (pairs.some(([here]) => record[here] == null)) return [];
      const filter = Object.fromEntries(pairs.map(([here, there]) => [there, record[here]]));
      const query = () =>
        binnedAt() && relation.on_delete === "cascade" && target.soft_delete
          ? { filter: { ...filter, deleted_at: binnedAt() }, deleted: "only" }
          : { filter };
      const related = {
        relation,
        target,
        filter,
        tenant_id: entity.existing ? undefined : record.tenant_id,
        binnedAt,
        query,
      };
      const isTalk = Boolean(relation.many && messageField(target));
      return [{ ...(isTalk ? conversation(related, signal) : relatedCard(related, signal)), isTalk }];
    })
    .sort((a, b) => Number(b.isTalk) - Number(a.isTalk));
}

/** @param {Related} related @param {AbortSignal} signal */
function relatedCard({ relation, target, filter, tenant_id, binnedAt, query }, signal) {
  /** @type {Values[]} */
  let shown = [];
  const list = region(async () => {
    const columns = columnsOf(target).filter(
      ({ name }) => name !== relation.field && !(tenant_id && name === "tenant_id"),
    );
    const asked = { ...query(), sort: target.sort, expand: computedAmong(target, columns), limit: SHOWN, count: true };
    const { records, total } = await call("list_records", { entity: target.name, ...asked });
    shown = records;
    const comesBack = binnedAt() && relation.on_delete !== "restrict";
    // What the delete has removed or unlinked is only in the audit.
    if (comesBack && !query().deleted)
      return card(words(relation.name), padded(faint("A restore brings back any that it had.")));
    const add = linkButton("Add", newUrl(target.name, { tenant_id, ...filter }), { icon: "plus" });
    add.ariaLabel = `Add ${noun(target.name)}`;
    const actions = [
      comesBack && total > 0 && faint("A restore brings them back."),
      total > 0 && linkButton("See all", listUrl(target.name, query()), { look: "quiet" }),
      !binnedAt() && may(target, "create") && (relation.many || !total) && add,
    ];
    const body = total ? grid(target, columns, records) : padded(faint("None."));
    return card([words(relation.name), " ", badge(number(total))], body, actions);
  });
  watch("change", (entry) => entry.entity === target.name, list.refresh, signal);
  watchSight(target, () => shown, list.refresh, signal);
  return list;
}
