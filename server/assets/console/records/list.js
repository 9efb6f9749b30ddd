// An entity's table. The search, filter, order, page and bin all live in the URL.

/** @import { Entity, Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
/** @import { Content } from "../ui/dom.js" */
import { call, download } from "../data/api.js";
import { computedAmong, fieldAt, fieldNamed, idOf, isBinned, may, operationNamed } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { watchSight } from "../data/sight.js";
import { withinTenant } from "../data/tenants.js";
import { amendUrl, navigate, urlObject, urlParameter } from "../shell/router.js";
import { chartUrl, listUrl, newUrl } from "../shell/urls.js";
import { button, linkButton, menu, segments } from "../ui/buttons.js";
import { fill, h, select } from "../ui/dom.js";
import { caption, counted, noun, plural } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { chip, empty, faint, heading } from "../ui/page.js";
import { pageBack, pager } from "../ui/pager.js";
import { region } from "../ui/region.js";
import { restoreRecords } from "./actions.js";
import { columnMenu, columnsOf } from "./columns.js";
import { entityFor, rememberList, titleOf } from "./entity.js";
import { filters } from "./filters.js";
import { grid } from "./grid.js";
import { openImport } from "./import.js";
import { selection } from "./selection.js";
import { viewMenu } from "./views.js";

const PAGE_SIZES = ["25", "50", "100", "250"];
const TYPING_MS = 200;
const FORMATS = { csv: "CSV", xlsx: "Excel (xlsx)", jsonl: "JSON Lines" };

const inBin = () => urlParameter("deleted") === "only";
/** A search has its best matches first. @param {Entity} entity */
const sortKeys = (entity) => urlParameter("sort")?.split(",") ?? (urlParameter("search") ? [] : (entity.sort ?? []));

/** @param {Entity} entity */
const matching = (entity) => ({
  entity: entity.name,
  filter: withinTenant(entity, urlObject("filter")),
  search: urlParameter("search"),
  match: urlParameter("match"),
});

/** @param {Visit} visit */
export async function listPage({ parts: [name], signal }) {
  const entity = entityFor(name, "read");
  const { chips, adder } = filters(entity, () => records.reload());
  const ticked = selection(entity);
  /** @param {Values} changes @param {boolean} [replace] */
  function amend(changes, replace) {
    amendUrl(changes, { replace });
    return records.reload();
  }

  /** @type {Values[]} */
  let shown = [];
  const order = h("div", { class: "chips" });
  const records = region(rows);
  /** @returns {Promise<Content>} */
  async function rows() {
    if (!signal.aborted) rememberList(entity);
    fill(
      order,
      orderChip(entity, () => amend({ sort: null })),
    );
    const [deleted, cursor, limit = PAGE_SIZES[0]] = ["deleted", "cursor", "limit"].map(urlParameter);
    const page = await call("list_records", {
      ...matching(entity),
      sort: sortKeys(entity),
      expand: computedAmong(entity, columnsOf(entity)),
      deleted,
      cursor,
      limit,
      count: true,
    });
    if (!page.records.length && !signal.aborted && pageBack()) return rows();
    shown = page.records;
    const ids = page.records.map((/** @type {Values} */ record) => idOf(entity, record));
    const boxes = ticked.boxesFor(ids, inBin());
    if (!ids.length) return nothing(entity);
    const deletedAt = deleted && deleted !== "exclude" && fieldNamed(entity, "deleted_at");
    const table = grid(entity, [...columnsOf(entity), ...(deletedAt ? [deletedAt] : [])], page.records, {
      sorting: {
        keys: sortKeys(entity),
        isUsual: !urlParameter("sort"),
        by: (keys) => amend({ sort: keys.join(",") }),
      },
      selecting: may(entity, inBin() ? "restore" : "delete") ? boxes : undefined,
      actions: (record) =>
        isBinned(entity, record) &&
        may(entity, "restore") &&
        button("Restore", () => restoreRecords(entity, [idOf(entity, record)])),
    });
    const sizes = [...new Set([...PAGE_SIZES, limit])].map(
      (size) => /** @type {[string, string]} */ ([size, `${size} a page`]),
    );
    const size = select(sizes, limit, { "aria-label": "Page size", onchange: () => amend({ limit: size.value }) });
    return [table, pager(page.next_cursor, records.reload, [h("span", {}, counted(page.total, entity.name)), size])];
  }
  watch("change", (entry) => entry.entity === entity.name, records.refresh, signal);
  watchSight(entity, () => shown, records.refresh, signal);
  const views = viewMenu(entity);

  /** @type {[string, string][]} */
  const places = [
    ["", "Records"],
    ["only", "Bin"],
  ];
  if (urlParameter("deleted") === "include") places.push(["include", "Both"]);
  const place = urlParameter("deleted")?.replace("exclude", "") ?? "";
  const toolbar = [
    entity.fields.some((field) => field.search) && searchBox(entity, (search) => amend({ search }, true), signal),
    adder,
    h("span", { class: "spacer" }),
    entity.soft_delete && segments("Show", places, place, (deleted) => amend({ deleted })),
    views.node,
    columnMenu(entity, records.reload),
  ];
  await Promise.all([records.loaded, views.loaded]);
  return [
    heading(titleOf(entity), { about: entity.description, actions: actions(entity) }),
    h("div", { class: "toolbar" }, toolbar),
    h("div", { class: "chips" }, chips, order),
    h("section", { class: "card" }, records.node),
    ticked.bar,
  ];
}

/** Its column may be out of sight. @param {Entity} entity @param {() => unknown} remove */
function orderChip(entity, remove) {
  const keys = sortKeys(entity).map((key) => {
    const path = key.replace(/^-/, "");
    return caption(path, fieldAt(entity, path)) + (path === key ? "" : ", descending");
  });
  const order = keys.join(", then ");
  return (
    keys.length > 0 && (urlParameter("sort") ? chip([faint("Sorted by "), order], remove) : faint(`Sorted by ${order}`))
  );
}

/** @param {Entity} entity @param {(text: string) => unknown} search @param {AbortSignal} signal */
function searchBox(entity, search, signal) {
  const label = `Search ${plural(noun(entity.name))}`;
  const input = h("input", { type: "search", value: urlParameter("search"), placeholder: label, "aria-label": label });
  let timer = 0;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || search(input.value.trim()), TYPING_MS);
  });
  return h("div", { class: "search with-icon" }, icon("search"), input);
}

/** @param {Entity} entity */
function actions(entity) {
  const formats = Object.entries(FORMATS).map(([format, text]) =>
    button(text, () => {
      if (inBin()) throw new Error("Records in the bin cannot be exported.");
      return download("export_records", { ...matching(entity), sort: sortKeys(entity), format });
    }),
  );
  function chart() {
    if (inBin()) throw new Error("Records in the bin cannot be charted.");
    const [search, match] = ["search", "match"].map(urlParameter);
    return navigate(chartUrl(entity.name, { filter: urlObject("filter"), search, match }));
  }
  return [
    button("Chart", chart, { icon: "chart" }),
    operationNamed("export_records") && menu("Export", formats, { icon: "download" }),
    may(entity, "create") && [button("Import", () => openImport(entity), { icon: "upload" }), newButton(entity)],
  ];
}

/** @param {Entity} entity */
const newButton = (entity) =>
  linkButton(`New ${noun(entity.name)}`, newUrl(entity.name), { icon: "plus", look: "primary" });

/** @param {Entity} entity */
function nothing(entity) {
  const them = plural(noun(entity.name));
  if (urlParameter("search") || urlObject("filter")) {
    const clear = linkButton(
      "Clear the search and filters",
      listUrl(entity.name, { deleted: urlParameter("deleted") }),
    );
    return empty("search", `No ${them} match`, null, clear);
  }
  if (inBin()) return empty("bin", "The bin is empty", `Deleted ${them} wait here, and can be restored.`);
  return empty("table", `No ${them} yet`, may(entity, "create") && "Add the first, or import a file.");
}
