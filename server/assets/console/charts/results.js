// Shows the groups of an aggregate: a chart for each measure, and a table.

/** @import { Entity, Values } from "../data/types.js" */
import { h } from "../ui/dom.js";
import { counted, number, words } from "../ui/format.js";
import { card, empty, faint, notice, padded, table } from "../ui/page.js";
import { barChart } from "./bars.js";
import { keyCaption, keyView } from "./groups.js";
import { lineChart } from "./lines.js";
import { withEmptyPeriods } from "./periods.js";

/**
 * @param {Entity} entity @param {string[]} groupBy @param {string[]} names @param {string} kind
 * @param {Values} answer @param {string[]} totals The measures that are zero where no record is.
 */
export function groupsView(entity, groupBy, names, kind, { groups, truncated }, totals = []) {
  if (!groups.length) return card(null, empty("chart", "There is nothing to chart", "No record matches."));
  /** @param {unknown} value */
  const amount = (value) =>
    value == null ? faint("—") : Number.isFinite(Number(value)) ? number(String(value)) : String(value);
  if (!groupBy.length) {
    const tiles = names.map((name) =>
      h("div", { class: "tile" }, words(name), h("strong", {}, amount(groups[0][name]))),
    );
    return h("div", { class: "tiles" }, tiles);
  }
  const by = groupBy.map((key) => keyCaption(entity, key));
  const numeric = names.filter((name) =>
    groups.every((/** @type {Values} */ group) => Number.isFinite(Number(group[name]))),
  );
  /** @param {string} measure */
  function draw(measure) {
    const isWhole = kind === "line" || groupBy.length === 1;
    const drawn = isWhole
      ? withEmptyPeriods(entity, groups, groupBy, measure, totals.includes(measure) ? 0 : null)
      : groups;
    return (kind === "line" ? lineChart : barChart)({ entity, groupBy, measure, groups: drawn });
  }
  const rows = groups.map((/** @type {Values} */ group) => [
    ...groupBy.map((key) => keyView(entity, key, group[key])),
    ...names.map((name) => amount(group[name])),
  ]);
  return h("div", { class: "stack" }, [
    truncated && notice("warning", `Only the first ${number(groups.length)} groups are here. Narrow it with a filter.`),
    numeric.map((name) => card(`${words(name)} by ${by.join(" and ")}`, padded(draw(name)))),
    card(
      counted(groups.length, "group"),
      h(
        "div",
        { class: "tall" },
        table([...by, ...names.map(words)], rows, (at) => at >= by.length),
      ),
    ),
  ]);
}
