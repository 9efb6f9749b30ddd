// The audit as a list of changes: who made each, through what, and what it did.

/** @import { AuditEntry, Values } from "../data/types.js" */
import { writesView } from "../changes/writes.js";
import { call } from "../data/api.js";
import { watch } from "../data/events.js";
import { plainLabel, withLabel } from "../data/labels.js";
import { watchChangesInSight } from "../data/sight.js";
import { activityUrl, proposalUrl } from "../shell/urls.js";
import { button, linkButton, menu } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { counted, time, words } from "../ui/format.js";
import { badge, empty, faint } from "../ui/page.js";
import { region } from "../ui/region.js";
import { undoableAmong, undoOne, undoSince } from "./undo.js";

const [RECENT_CHANGES, WRITES_OF_A_CHANGE] = [6, 20];
export const WRITES_ON_A_PAGE = 100;

/** @param {string} surface */
export const surfaceName = (surface) => (surface === "rest" ? "REST" : words(surface));

/** The last few changes that match, kept up to date. @param {Values} query @param {AbortSignal} signal */
export function recentChanges(query, signal) {
  /** @type {Values[]} */
  let shown = [];
  const recent = region(async () => {
    const page = await pageOfChanges(query, RECENT_CHANGES);
    shown = page.changes;
    return page.entries.length ? feed(page, { unnamed: Boolean(query.id) }) : empty("activity", "No changes yet");
  });
  watch("change", ({ entity }) => !query.entity || entity === query.entity, recent.refresh, signal);
  watchChangesInSight(() => [query, shown], recent.refresh, signal);
  return recent;
}

/** Whole changes, however large, each with its counts and its last entries. @param {Values} query @param {number} limit */
export async function pageOfChanges(query, limit) {
  const asked = { ...query, newest_first: true };
  const page = await call("get_audit", { ...asked, by_change: true, limit });
  /** @type {AuditEntry[]} */
  const near = (await call("get_audit", { ...asked, limit: Math.min(limit * 10, WRITES_ON_A_PAGE) })).entries;
  /** @param {Values} change */
  async function entriesOf({ change_id }) {
    const known = near.filter((entry) => entry.change_id === change_id);
    return known.length ? known : (await call("get_audit", { ...asked, change_id, limit: WRITES_OF_A_CHANGE })).entries;
  }
  return { ...page, entries: (await Promise.all(page.changes.map(entriesOf))).flat() };
}

/**
 * @param {{ entries: AuditEntry[], changes?: Values[] }} page
 * @param {{ first?: number, unnamed?: boolean, within?: Values }} look How a change's writes show, and the entity or
 *   record that the page is narrowed to.
 */
export async function feed({ entries, changes: tallied }, { first = 3, unnamed = false, within = {} } = {}) {
  const changes = [...Map.groupBy(entries, (entry) => entry.change_id).values()];
  const undoable = await undoableAmong(changes);
  const items = changes.map((each) => {
    const { change_id } = each[0];
    const counts = tallied?.find((tally) => tally.change_id === change_id)?.counts;
    const rest = counts ? inAll(counts, each.length) : "";
    return change(rest ? each.slice(0, first) : each, { first, unnamed }, rest, undoable.has(change_id) && within);
  });
  return h("div", { class: "feed" }, items);
}

/** Says nothing where all are `shown`. @param {Record<string, Record<string, number>>} counts @param {number} shown */
function inAll(counts, shown) {
  const kinds = Object.entries(counts).flatMap(([entity, actions]) =>
    Object.entries(actions).map(([action, count]) => ({ entity, action, count })),
  );
  const parts = kinds.map(({ entity, action, count }) => `${action} ${counted(count, entity)}`);
  return kinds.reduce((sum, { count }) => sum + count, 0) > shown ? `In all: ${parts.join(", ")}.` : "";
}

/** @param {string} user An email, or the id of someone whose record is hidden. */
function named(user) {
  const name = h("span", {}, user.includes("@") ? user : plainLabel("user", user));
  if (!user.includes("@")) withLabel("user", user, (label) => (name.textContent = label));
  return name;
}

/**
 * @param {AuditEntry[]} entries Newest first. @param {{ first: number, unnamed: boolean }} look @param {string} rest
 * @param {Values | false} undoable What narrows an undo from here on, if the person may undo it.
 */
function change(entries, look, rest, undoable) {
  const inOrder = entries.toReversed();
  const [{ change_id, at, actor, client, surface, operation, is_agent, proposal_id, approved_by = [] }] = inOrder;
  const { undone_by } = inOrder[0];
  const who = h("div", { class: "who" }, [
    actor ? h("a", { class: "actor", href: activityUrl({ actor }) }, named(actor)) : h("strong", {}, "The server"),
    client && h("span", {}, faint("with "), h("a", { href: activityUrl({ client }) }, client)),
    proposal_id &&
      h(
        "span",
        {},
        faint("approved by "),
        h(
          "a",
          { href: proposalUrl(proposal_id) },
          approved_by.map((user, at) => [at > 0 && ", ", named(user)]),
        ),
      ),
  ]);
  const others = [
    linkButton("Show the whole change", activityUrl({ change_id })),
    undoable &&
      client &&
      button("Undo this client’s changes from here on", () => undoSince({ ...undoable, client, actor, since: at })),
  ];
  const actions = [
    undone_by && h("a", { href: activityUrl({ change_id: undone_by }) }, badge("Undone")),
    undoable && button("Undo", () => undoOne(change_id), { icon: "undo", look: "quiet" }),
    menu("More about this change", others, { icon: "more", look: "quiet", bare: true }),
  ];
  const when = h(
    "p",
    { class: "faint" },
    time(at),
    " · ",
    words(operation),
    " ",
    surface !== client && badge(surfaceName(surface)),
    is_agent && !["mcp", "assistant"].includes(surface) && [" ", badge("Agent")],
  );
  const header = h("header", {}, who, when, h("div", { class: "actions" }, actions));
  const whole =
    rest && h("p", { class: "faint" }, rest, " ", h("a", { href: activityUrl({ change_id }) }, "Show them"));
  return h("article", { class: "change", "data-keep": change_id }, header, writesView(inOrder, look), whole);
}
