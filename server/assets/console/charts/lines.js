// A line along the first key of a grouping, one for each value of the other keys.
// Only the lines are SVG, which is stretched to fit. The text around them is HTML, and keeps its size.

/** @import { Values } from "../data/types.js" */
/** @import { Chart } from "./groups.js" */
import { fill, h, svg } from "../ui/dom.js";
import { number, words } from "../ui/format.js";
import { faint } from "../ui/page.js";
import { isTime, keysView, keyView } from "./groups.js";

const [MOST_LINES, MOST_DOTS, MOST_MARKS, TICKS] = [6, 80, 7, 5];
const MARK_PERCENT = 14;
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 4 });

/** @param {Chart} chart */
export function lineChart({ entity, groupBy: [along, ...others], measure, groups }) {
  const known = groups.filter((group) => group[along] != null && group[measure] != null);
  if (!known.length) return faint("No group has a value to draw.");
  /** @param {Values[]} line */
  const weight = (line) => line.reduce((sum, group) => sum + Math.abs(group[measure]), 0);
  const all = [...Map.groupBy(known, (group) => JSON.stringify(others.map((key) => group[key]))).values()];
  const lines = all.sort((a, b) => weight(b) - weight(a)).slice(0, MOST_LINES);

  const stops = [...new Set(groups.map((group) => group[along]).filter((stop) => stop != null))];
  const places = stops.map((stop, at) =>
    isTime(entity, along) && !/:(quarter|week|weekday|hour)$/.test(along) ? Date.parse(stop) : at,
  );
  const span = places[places.length - 1] - places[0];
  const x = new Map(stops.map((stop, at) => [stop, span ? ((places[at] - places[0]) / span) * 100 : 50]));
  const ticks = scale(lines.flat().map((group) => Number(group[measure])));
  /** @param {number} value */
  const y = (value) => 100 - ((value - ticks[0]) / (ticks[ticks.length - 1] - ticks[0])) * 100;

  const strokes = lines.map((line, at) => {
    const points = line.map((group) => `${x.get(group[along])},${y(Number(group[measure]))}`);
    // The line breaks off where a stop has no value, and a point that stands alone is a dot.
    const goesOn = line.map(
      (group, index) => stops[stops.indexOf(group[along]) - 1] === line[index - 1]?.[along] && index > 0,
    );
    const dots = points.filter((_, index) => line.length <= MOST_DOTS || !(goesOn[index] || goesOn[index + 1]));
    return svg(
      "g",
      { class: `hue-${at}` },
      svg("path", { d: points.map((point, index) => (goesOn[index] ? "L" : "M") + point).join("") }),
      svg("path", { class: "dots", d: dots.map((point) => `M${point}h0`).join("") }),
    );
  });
  const picture = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, strokes);
  const rules = ticks.map((tick) =>
    placed(h("div", { class: "rule" }, h("span", {}, COMPACT.format(tick))), "top", y(tick)),
  );
  /** @param {number} left */
  const nearest = (left) =>
    stops.reduce((a, b) => (Math.abs(Number(x.get(b)) - left) < Math.abs(Number(x.get(a)) - left) ? b : a));
  const spread = Array.from({ length: TICKS }, (_, at) => nearest((at / (TICKS - 1)) * 100));
  // Marks that are too near would overprint.
  const wanted = stops.length <= MOST_MARKS ? stops : spread;
  /** @type {unknown[]} */
  const marked = [];
  for (const stop of wanted) {
    if (!(Number(x.get(stop)) - Number(x.get(marked.at(-1))) < MARK_PERCENT)) marked.push(stop);
  }
  const marks = marked.map((stop) =>
    placed(h("span", { class: "mark" }, keyView(entity, along, stop)), "left", x.get(stop)),
  );

  const readout = h("div", { class: "readout", hidden: true });
  const label = `Line chart of ${words(measure)}. The table below has its values.`;
  const plot = h("div", { class: "plot", role: "img", "aria-label": label }, rules, picture, marks, readout);
  let pointed = {};
  plot.addEventListener("pointermove", ({ clientX }) => {
    const box = plot.getBoundingClientRect();
    const stop = nearest(((clientX - box.left) / box.width) * 100);
    readout.hidden = false;
    if (stop === pointed) return;
    pointed = stop;
    const values = lines.map((line, at) => {
      const group = line.find((each) => each[along] === stop);
      return group && h("div", { class: `swatch hue-${at}` }, number(group[measure]));
    });
    fill(readout, h("div", {}, h("strong", {}, keyView(entity, along, stop)), values));
    placed(readout, "left", x.get(stop)).classList.toggle("late", Number(x.get(stop)) > 50);
  });
  plot.addEventListener("pointerleave", () => (readout.hidden = true));

  const legend = lines.map(([first], at) => h("span", { class: `swatch hue-${at}` }, keysView(entity, others, first)));
  const rest = all.length > MOST_LINES && faint(`The largest ${MOST_LINES} of ${number(all.length)}`);
  return [plot, others.length > 0 && h("div", { class: "legend" }, legend, rest)];
}

/** @param {HTMLElement} element @param {"top" | "left"} side @param {number | undefined} percent */
function placed(element, side, percent) {
  element.style[side] = `${percent}%`;
  return element;
}

/** Round steps that cover the values and zero. @param {number[]} values */
function scale(values) {
  const low = Math.min(0, ...values);
  const high = Math.max(0, ...values) || (low ? 0 : 1);
  const rough = Math.max((high - low) / (TICKS - 1), values.every(Number.isInteger) ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, at) => (first + at) * step);
}
