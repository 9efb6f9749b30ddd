// Adds the periods in which no record falls, so that a chart over time does not pass over them.

/** @import { Entity, Values } from "../data/types.js" */
import { isTime } from "./groups.js";

const DAY_MS = 86_400_000;
const MOST_POINTS = 6000;

/** @param {number} number */
const twoDigits = (number) => String(number).padStart(2, "0");

/** @param {string} period @param {string} mark @param {number} parts @param {(part: number) => string} spell */
function nextPart(period, mark, parts, spell) {
  const [year, part] = period.split(mark).map(Number);
  return part < parts ? `${year}${mark}${spell(part + 1)}` : `${year + 1}${mark}${spell(1)}`;
}

/** An ISO year has 53 weeks if it begins or ends on a Thursday. @param {number} year */
const weeksIn = (year) =>
  [Date.UTC(year, 0, 1), Date.UTC(year, 11, 31)].some((day) => new Date(day).getUTCDay() === 4) ? 53 : 52;

/** @type {Record<string, (period: string) => string>} */
const NEXT = {
  year: (period) => String(Number(period) + 1),
  quarter: (period) => nextPart(period, "-Q", 4, String),
  month: (period) => nextPart(period, "-", 12, twoDigits),
  week: (period) => nextPart(period, "-W", weeksIn(parseInt(period)), twoDigits),
  day: (period) => new Date(Date.parse(period) + DAY_MS).toISOString().slice(0, 10),
};

/**
 * Groups that are not in the order of time, or that would be too many, stay as they are.
 * @param {Entity} entity
 * @param {Values[]} groups @param {string[]} groupBy @param {string} measure @param {0 | null} blank What it is then.
 * @returns {Values[]}
 */
export function withEmptyPeriods(entity, groups, [along, ...others], measure, blank) {
  const dated = groups.filter((group) => group[along] != null);
  const stops = dated.map((group) => String(group[along]));
  const areDays = stops.every((stop) => /^\d{4}-\d\d-\d\d$/.test(stop) && Date.parse(stop));
  const next = NEXT[along.split(":")[1] ?? (isTime(entity, along) && areDays ? "day" : "")];
  if (!next || !stops.length || !stops.every((stop, at) => /^\d{4}(-|$)/.test(stop) && stop >= (stops[at - 1] ?? "")))
    return groups;
  const series = [...Map.groupBy(dated, (group) => JSON.stringify(others.map((key) => group[key]))).values()];
  const known = series.map((line) => new Map(line.map((group) => [String(group[along]), group])));
  const filled = [];
  for (let period = stops[0]; period <= stops[stops.length - 1]; period = next(period)) {
    if (filled.length > MOST_POINTS) return groups;
    filled.push(
      ...series.map(([first], at) => known[at].get(period) ?? { ...first, [along]: period, [measure]: blank }),
    );
  }
  return [...filled, ...groups.filter((group) => group[along] == null)];
}
