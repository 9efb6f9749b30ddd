// Activity: the audit, narrowed by person, client, entity and time.

/** @import { Visit } from "../shell/router.js" */
import { call } from "../data/api.js";
import { boot, may, operationNamed } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { watchChangesInSight } from "../data/sight.js";
import { reference } from "../fields/value.js";
import { amendUrl, urlParameter } from "../shell/router.js";
import { activityUrl } from "../shell/urls.js";
import { button, linkButton } from "../ui/buttons.js";
import { captioned, fill, h, newId, select } from "../ui/dom.js";
import { localTime, words } from "../ui/format.js";
import { chip, empty, heading } from "../ui/page.js";
import { pager } from "../ui/pager.js";
import { region } from "../ui/region.js";
import { feed, pageOfChanges, WRITES_ON_A_PAGE } from "./feed.js";
import { askWhatToUndo } from "./undo.js";

const NARROWING = ["actor", "client", "entity", "id", "since", "change_id"];
const CHANGES_ON_A_PAGE = 25;

const query = () => Object.fromEntries(NARROWING.map((name) => [name, urlParameter(name)]));

/** @param {Visit} visit */
export async function activityPage({ signal }) {
  const seen = { actor: suggestions(), client: suggestions() };
  /** When the oldest change on the page was made. @type {string | undefined} */
  let oldest;
  /** @type {[Record<string, unknown>, Record<string, unknown>[]]} */
  let shown = [{}, []];
  const changes = region(async () => {
    const { change_id, entity, id } = query();
    const asked = { ...query(), cursor: urlParameter("cursor") };
    const page = await (change_id
      ? call("get_audit", { ...asked, newest_first: true, limit: WRITES_ON_A_PAGE })
      : pageOfChanges(asked, CHANGES_ON_A_PAGE));
    oldest = page.entries.at(-1)?.at;
    const one = change_id && (await call("get_audit", { ...query(), by_change: true }));
    shown = one ? [query(), one.changes] : [asked, page.changes];
    for (const name of /** @type {const} */ (["actor", "client"])) {
      seen[name].add(page.entries.map((/** @type {Record<string, string>} */ entry) => entry[name]));
    }
    if (!page.entries.length) return nothing();
    return [
      await feed(page, { first: change_id ? WRITES_ON_A_PAGE : 3, within: { entity, id } }),
      pager(page.next_cursor, changes.reload),
    ];
  });
  watch("change", () => !urlParameter("cursor"), changes.refresh, signal);
  watchChangesInSight(() => shown, changes.refresh, signal);

  const chips = h("div", { class: "chips" });
  /** @param {Record<string, unknown>} changed */
  function narrow(changed) {
    amendUrl(changed);
    drawChips();
    return changes.reload();
  }
  function drawChips() {
    const { entity, id, change_id } = query();
    const record = entity && id && chip(["Only ", reference(entity, id)], () => narrow({ id: null }));
    fill(chips, record, change_id && chip("Only one change", () => narrow({ change_id: null })));
  }
  drawChips();

  /** @param {"actor" | "client"} name @param {string} placeholder */
  function text(name, placeholder) {
    const input = h("input", { value: query()[name], placeholder, list: seen[name].node.id, autocomplete: "off" });
    input.addEventListener("change", () => narrow({ [name]: input.value.trim() }));
    return input;
  }
  const readable = boot.entities
    .filter((entity) => may(entity, "read"))
    .map(({ name }) => name)
    .sort();
  const options = readable.map((name) => /** @type {[string, string]} */ ([name, words(name)]));
  const entity = select([["", "All"], ...options], query().entity);
  entity.addEventListener("change", () => narrow({ entity: entity.value, id: null }));
  const since = h("input", {
    type: "datetime-local",
    value: localTime(query().since).slice(0, 16),
    max: "9999-12-31T23:59",
  });
  since.addEventListener("change", () => narrow({ since: since.value && new Date(since.value).toISOString() }));
  const controls = [
    captioned("Person", text("actor", "Anyone")),
    captioned("Client", text("client", "Any")),
    captioned("Entity", entity),
    captioned("Since", since),
  ];

  const undo =
    operationNamed("undo_changes") &&
    button("Undo a client’s changes", () => askWhatToUndo({ ...query(), since: query().since ?? oldest }), {
      icon: "undo",
    });
  await changes.loaded;
  return [
    heading("Activity", { about: "Every change that you may see, whoever or whatever made it.", actions: undo }),
    h("div", { class: "controls" }, controls, seen.actor.node, seen.client.node),
    chips,
    h("section", { class: "card" }, changes.node),
  ];
}

/** Offers the names that the audit has shown so far. */
function suggestions() {
  const [node, known] = [h("datalist", { id: newId() }), new Set()];
  /** @param {(string | null)[]} names */
  function add(names) {
    for (const value of names) if (value && !known.has(value) && known.add(value)) node.append(h("option", { value }));
  }
  return { node, add };
}

function nothing() {
  if (!Object.values(query()).some(Boolean))
    return empty("activity", "No changes yet", "They appear here as they are made.");
  return empty("search", "No change matches", null, linkButton("Show all activity", activityUrl()));
}
