// A bar for each group. The bars lie flat, so that long names stay readable on a phone.

/** @import { Chart } from "./groups.js" */
import { h } from "../ui/dom.js";
import { number } from "../ui/format.js";
import { faint } from "../ui/page.js";
import { isTime, keysView } from "./groups.js";

const MOST_BARS = 30;

/** @param {Chart} chart */
export function barChart({ entity, groupBy, measure, groups }) {
  // The first of a ranking are those that matter, which is not so of times.
  const shown = isTime(entity, groupBy[0]) ? groups : groups.slice(0, MOST_BARS);
  const values = shown.map((group) => Number(group[measure]));
  const low = Math.min(0, ...values);
  const range = Math.max(0, ...values) - low || 1;
  const rows = shown.map((group, at) => {
    const bar = h("i");
    bar.style.marginLeft = `${((Math.min(values[at], 0) - low) / range) * 100}%`;
    bar.style.width = `${(Math.abs(values[at]) / range) * 100}%`;
    const amount = h("span", { class: "numeric" }, group[measure] == null ? "—" : number(group[measure]));
    return h("li", {}, h("span", {}, keysView(entity, groupBy, group)), h("span", { class: "track" }, bar), amount);
  });
  const rest = groups.length > shown.length && faint(`The first ${MOST_BARS} of ${number(groups.length)} groups.`);
  return [h("ol", { class: "bars" }, rows), rest];
}
