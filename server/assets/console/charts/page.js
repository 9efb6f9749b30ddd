// A chart of any grouping of an entity's records. The grouping, the measures and the filter live in the URL.

/** @import { Entity, Field, Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
import { call } from "../data/api.js";
import { allFields, fieldAt, isAmount, isBookkeeping, isScalar, reachableFields } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { withinTenant } from "../data/tenants.js";
import { fieldSet } from "../fields/form.js";
import { entityFor, titleOf, trailTo } from "../records/entity.js";
import { filters } from "../records/filters.js";
import { amendUrl, showAgain, urlObject, urlParameter } from "../shell/router.js";
import { button, segments } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { captioned, h, select } from "../ui/dom.js";
import { noun, words } from "../ui/format.js";
import { chip, faint, heading } from "../ui/page.js";
import { region } from "../ui/region.js";
import { isTime, keyCaption } from "./groups.js";
import { groupsView } from "./results.js";

const COUNT = { count: "count()" };
const FUNCTIONS = { sum: "Total", avg: "Average", min: "Lowest", max: "Highest" };
const BUCKETS = ["year", "quarter", "month", "week", "day", "weekday"];
const MOST_GROUPS = 1000;

/** @param {Visit} visit */
export async function chartPage({ parts: [name], signal }) {
  const entity = entityFor(name, "read");
  // An address with measures alone asks for totals.
  const groupBy = urlParameter("group_by")?.split(",") ?? (urlParameter("measures") ? [] : [likelyGrouping(entity)]);
  /** @type {Values} */
  const measures = urlObject("measures") ?? COUNT;
  const kind = urlParameter("kind") ?? (groupBy.length && isTime(entity, groupBy[0]) ? "line" : "bar");
  const byTime = groupBy.some((key) => key.includes(":") && fieldAt(entity, key.split(":")[0])?.type === "timestamp");
  const time_zone =
    urlParameter("time_zone") ?? (byTime ? Intl.DateTimeFormat().resolvedOptions().timeZone : undefined);
  const { chips, adder } = filters(entity, () => chart.reload());

  const chart = region(async () => {
    const inOrder = groupBy.length && (kind === "line" || isTime(entity, groupBy[0]));
    const sort = inOrder ? groupBy : [`-${Object.keys(measures)[0]}`];
    const filter = withinTenant(entity, urlObject("filter"));
    const [search, having] = [urlParameter("search"), urlObject("having")];
    const query = {
      entity: name,
      filter,
      search,
      match: urlParameter("match"),
      time_zone,
      having,
      group_by: groupBy,
      measures,
      sort,
      limit: MOST_GROUPS,
    };
    const names = Object.keys(measures);
    const totals = names.filter((each) => !having && /^(count|count_distinct|sum)\([^()]*\)$/.test(measures[each]));
    return groupsView(entity, groupBy, names, kind, await call("aggregate_records", query), totals);
  });
  // A group, a filter or a computed field may go by any related record.
  watch("change", () => true, chart.refresh, signal);

  /** @param {Values} changes */
  async function amend(changes) {
    const focused = document.activeElement?.closest("[data-control]")?.getAttribute("data-control");
    // A filter on groups is about those that it came with.
    amendUrl({ group_by: groupBy.join(","), measures, ...(!changes.kind && { having: null }), ...changes });
    await showAgain();
    const heir = document.querySelector(`[data-control=${focused}]`);
    const input = heir?.querySelector("input:checked") ?? heir;
    if (input instanceof HTMLElement) input.focus();
  }

  const keys = [0, 1].map((at) => {
    const choice = select([["", "Nothing"], ...groupings(entity, groupBy)], groupBy[at], {
      "data-control": `key-${at}`,
    });
    choice.addEventListener("change", () => {
      const changed = [...new Set(groupBy.toSpliced(at, 1, choice.value))].filter(Boolean);
      void amend({ group_by: changed.join(","), ...(at === 0 && { kind: null }) });
    });
    return choice;
  });
  const measure = select(measureChoices(entity, measures), JSON.stringify(measures), { "data-control": "measure" });
  measure.addEventListener("change", () => amend({ measures: measure.value }));
  const kinds = segments(
    "Kind of chart",
    [
      ["bar", "Bar"],
      ["line", "Line"],
    ],
    kind,
    (chosen) => amend({ kind: chosen }),
  );
  kinds.dataset.control = "kind";
  const formula = button("Formula", () => askForFormula(entity, measures, (chosen) => amend({ measures: chosen })));

  await chart.loaded;
  const searched = urlParameter("search");
  const controls = [captioned("Measure", measure), captioned("Group by", keys[0]), captioned("Then by", keys[1])];
  return [
    heading(`${titleOf(entity)} chart`, {
      trail: trailTo(entity),
      about: byTime && `Times are in ${noun(String(time_zone))}.`,
      actions: [adder, formula, kinds],
    }),
    h("div", { class: "controls" }, controls),
    h(
      "div",
      { class: "chips" },
      searched && chip([faint("Matching "), searched], () => amend({ search: null })),
      chips,
    ),
    chart.node,
  ];
}

/** @param {Entity} entity */
function likelyGrouping({ fields, key }) {
  const own = fields.filter((field) => !isBookkeeping(field) && field.name !== "tenant_id");
  /** @param {Field} field */
  const isOwnTime = (field) => field.kept && field.name === "created_at";
  const dated =
    own.find((field) => field.type === "date" && !field.nullable) ??
    own.find((field) => !fields.some(isOwnTime) && field.type.endsWith("timestamp"));
  const sorted =
    own.find((field) => field.type === "enum") ??
    own.find((field) => field.references && !(key.length === 1 && key[0] === field.name));
  return dated
    ? `${dated.name}:month`
    : (sorted?.name ?? (fields.some(isOwnTime) ? "created_at:day" : (own.find(isScalar)?.name ?? "")));
}

/** @param {Entity} entity @param {string[]} present @returns {[string, string][]} */
function groupings(entity, present) {
  /** @param {{ path: string, field: Field }} reached */
  const keysOf = ({ path, field }) => {
    const isOwnKey = entity.key.length === 1 && entity.key[0] === path;
    if (!isScalar(field) || isOwnKey || ["version", "deleted_at"].includes(path)) return [];
    return isTime(entity, path)
      ? [...BUCKETS, ...(field.type.endsWith("timestamp") ? ["hour"] : [])].map((bucket) => `${path}:${bucket}`)
      : [path];
  };
  const keys = new Set([...reachableFields(entity).flatMap(keysOf), ...present]);
  return [...keys].map((key) => [key, keyCaption(entity, key)]);
}

/** @param {Entity} entity @param {Values} present @returns {[string, string][]} */
function measureChoices(entity, present) {
  const choices = new Map([[JSON.stringify(COUNT), "Count"]]);
  for (const { name } of allFields(entity).filter((field) => isAmount(field) && !isBookkeeping(field))) {
    for (const [fn, text] of Object.entries(FUNCTIONS)) {
      const title = name === text.toLowerCase() ? `${fn}_of_${name}` : `${text.toLowerCase()}_${name}`;
      choices.set(JSON.stringify({ [title]: `${fn}(${name})` }), words(title));
    }
  }
  const own = JSON.stringify(present);
  if (!choices.has(own))
    choices.set(
      own,
      Object.entries(present)
        .map(([name, text]) => `${words(name)}: ${text}`)
        .join(", "),
    );
  return [...choices];
}

/** @param {Entity} entity @param {Values} present @param {(measures: Values) => unknown} apply */
function askForFormula(entity, present, apply) {
  const amounts = allFields(entity)
    .filter((field) => isAmount(field) && !isBookkeeping(field))
    .map(({ name }) => name);
  const functions =
    "count(), count_distinct, sum, avg, min, max, median or share, with + - * / over numbers and fields";
  /** @type {Field[]} */
  const fields = [
    { name: "name", type: "text", required: true },
    {
      name: "formula",
      type: "text",
      required: true,
      description: `${functions}${amounts.length ? `: ${amounts.join(", ")}` : ""}.`,
    },
  ];
  const [[name, formula]] = Object.entries(present);
  const form = fieldSet(fields, { name: noun(name), formula }, { brief: true });
  /** @param {Values} given */
  async function accept(given) {
    const measures = { [given.name.trim().toLowerCase().replace(/\s+/g, "_")]: given.formula };
    await call("aggregate_records", { entity: entity.name, measures });
    void apply(measures);
  }
  openDialog({
    title: "Measure by a formula",
    body: form.node,
    verb: "Apply",
    submit: () => form.submit(accept),
    stop: () => true,
  });
}
