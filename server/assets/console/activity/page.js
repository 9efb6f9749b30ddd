// Activity: the audit, narrowed by person, client, entity and time.

/** @import { AuditEntry, Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
import { call } from "../data/api.js";
import { boot, may, operationNamed } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { reference } from "../fields/value.js";
import { amendUrl, urlParameter } from "../shell/router.js";
import { activityUrl } from "../shell/urls.js";
import { button, linkButton } from "../ui/buttons.js";
import { captioned, fill, h, newId, select } from "../ui/dom.js";
import { localTime, words } from "../ui/format.js";
import { chip, empty, heading } from "../ui/page.js";
import { pager } from "../ui/pager.js";
import { region } from "../ui/region.js";
import { feed } from "./feed.js";
import { askWhatToUndo } from "./undo.js";

const NARROWING = ["actor", "client", "entity", "id", "since", "change_id"];
const [CHANGES_ON_A_PAGE, WRITES_ON_A_PAGE, WRITES_OF_A_CHANGE] = [25, 100, 20];

const query = () => Object.fromEntries(NARROWING.map((name) => [name, urlParameter(name)]));

/** @param {Visit} visit */
export async function activityPage({ signal }) {
  const seen = { actor: suggestions(), client: suggestions() };
  const changes = region(async () => {
    const asked = { ...query(), cursor: urlParameter("cursor"), newest_first: true, limit: WRITES_ON_A_PAGE };
    const page = await (query().change_id ? call("get_audit", asked) : pageOfChanges(asked));
    for (const name of /** @type {const} */ (["actor", "client"])) {
      seen[name].add(page.entries.map((/** @type {Record<string, string>} */ entry) => entry[name]));
    }
    if (!page.entries.length) return nothing();
    return [feed(page, { first: query().change_id ? WRITES_ON_A_PAGE : 3 }), pager(page.next_cursor, changes.reload)];
  });
  watch("change", () => !urlParameter("cursor"), changes.refresh, signal);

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
    operationNamed("undo_changes") && button("Undo a client’s changes", () => askWhatToUndo(query()), { icon: "undo" });
  await changes.loaded;
  return [
    heading("Activity", { about: "Every change that you may see, whoever or whatever made it.", actions: undo }),
    h("div", { class: "controls" }, controls, seen.actor.node, seen.client.node),
    chips,
    h("section", { class: "card" }, changes.node),
  ];
}

/** Whole changes, however large, each with its counts and its last entries. @param {Values} asked */
async function pageOfChanges(asked) {
  const page = await call("get_audit", { ...asked, by_change: true, limit: CHANGES_ON_A_PAGE });
  /** @type {AuditEntry[]} */
  const near = (await call("get_audit", asked)).entries;
  /** @param {Values} change */
  async function entriesOf({ change_id }) {
    const known = near.filter((entry) => entry.change_id === change_id);
    return known.length ? known : (await call("get_audit", { ...asked, change_id, limit: WRITES_OF_A_CHANGE })).entries;
  }
  return { ...page, entries: (await Promise.all(page.changes.map(entriesOf))).flat() };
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
