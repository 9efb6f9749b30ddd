// The audit as a list of changes: who made each, through what, and what it did.

/** @import { AuditEntry, Values } from "../data/types.js" */
import { writesView } from "../changes/writes.js";
import { call } from "../data/api.js";
import { watch } from "../data/events.js";
import { plainLabel } from "../data/labels.js";
import { activityUrl, proposalUrl } from "../shell/urls.js";
import { button, linkButton, menu } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { counted, time, words } from "../ui/format.js";
import { badge, empty, faint } from "../ui/page.js";
import { region } from "../ui/region.js";
import { mightUndo, undoOne, undoSince } from "./undo.js";

const [RECENT_CHANGES, RECENT_WRITES] = [6, 60];

/** @param {string} surface */
export const surfaceName = (surface) => (surface === "rest" ? "REST" : words(surface));

/** The last few changes that match, kept up to date. @param {Values} query @param {AbortSignal} signal */
export function recentChanges(query, signal) {
  const recent = region(async () => {
    const page = await call("get_audit", { ...query, newest_first: true, limit: RECENT_WRITES });
    return page.entries.length
      ? feed(page, { most: RECENT_CHANGES, unnamed: Boolean(query.id) })
      : empty("activity", "No changes yet");
  });
  watch("change", ({ entity }) => !query.entity || entity === query.entity, recent.refresh, signal);
  return recent;
}

/**
 * @param {{ entries: AuditEntry[], next_cursor: string | null, changes?: Values[] }} page
 * @param {{ most?: number, first?: number, unnamed?: boolean }} look How many changes, and how their writes show.
 */
export function feed({ entries, next_cursor, changes: tallied }, { most = Infinity, first = 3, unnamed = false } = {}) {
  const changes = [...Map.groupBy(entries, (entry) => entry.change_id).values()];
  const look = { first, unnamed };
  /** @param {AuditEntry[]} each */
  function rest(each) {
    const counts = tallied?.find(({ change_id }) => change_id === each[0].change_id)?.counts;
    if (counts) return inAll(counts, each.length);
    // A page of entries may end in the middle of a change.
    return next_cursor && each === changes.at(-1) && each.length > first ? "It may have earlier writes too." : "";
  }
  const items = changes.slice(0, most).map((each) => change(each, look, rest(each)));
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

/** @param {AuditEntry[]} entries Newest first. @param {{ first: number }} look @param {string} rest */
function change(entries, look, rest) {
  const inOrder = entries.toReversed();
  const [{ change_id, at, actor, client, surface, operation, is_agent, proposal_id, approved_by = [] }] = inOrder;
  /** @param {string} user */
  const named = (user) => (user.includes("@") ? user : plainLabel("user", user));
  const who = h("div", { class: "who" }, [
    actor ? h("a", { class: "actor", href: activityUrl({ actor }) }, named(actor)) : h("strong", {}, "The server"),
    client && h("span", {}, faint("with "), h("a", { href: activityUrl({ client }) }, client)),
    proposal_id &&
      h(
        "span",
        {},
        faint("approved by "),
        h("a", { href: proposalUrl(proposal_id) }, approved_by.map(named).join(", ")),
      ),
  ]);
  const undoable = mightUndo(entries);
  const others = [
    linkButton("Show the whole change", activityUrl({ change_id })),
    undoable &&
      client &&
      button("Undo this client’s changes from here on", () => undoSince({ client, actor, since: at })),
  ];
  const actions = [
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
  return h("article", { class: "change" }, header, writesView(inOrder, look), rest && h("p", { class: "faint" }, rest));
}
