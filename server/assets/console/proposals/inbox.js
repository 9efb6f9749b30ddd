// The proposals that concern the person, and how many wait for them.

/** @import { Proposal } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
import { request } from "../data/api.js";
import { amendUrl, navigation, urlParameter } from "../shell/router.js";
import { proposalUrl, withQuery } from "../shell/urls.js";
import { segments } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { noun, time, words } from "../ui/format.js";
import { badge, empty, faint, heading, table } from "../ui/page.js";
import { pager } from "../ui/pager.js";
import { region } from "../ui/region.js";

const ASK_EVERY_MS = 10_000;
/** The server counts no further. */
const MOST_COUNTED = 100;
/** @type {Record<string, string>} */
const TONES = { pending: "plain", applied: "good", rejected: "bad", stale: "warn", expired: "plain" };

/** Fires `change` when the inbox may have changed. */
const inbox = new EventTarget();
export const refreshInbox = () => inbox.dispatchEvent(new Event("change"));

/** Calls `refresh` now and then while the tab is shown. @param {() => unknown} refresh @param {AbortSignal} signal */
export const followInbox = (refresh, signal) => inbox.addEventListener("change", () => void refresh(), { signal });

/** The number of those that wait: for the sidebar, and for the bar on a phone. */
export function waitingCounts() {
  const counts = [0, 1].map(() => h("span", { class: "badge info count", hidden: true }));
  async function update() {
    const { waiting } = await request("/console/api/proposals/count").catch(() => ({}));
    if (waiting == null) return;
    for (const count of counts)
      [count.textContent, count.hidden] = [waiting < MOST_COUNTED ? String(waiting) : "99+", !waiting];
  }
  inbox.addEventListener("change", update);
  navigation.addEventListener("leave", update);
  const refreshIfShown = () => document.hidden || refreshInbox();
  document.addEventListener("visibilitychange", refreshIfShown);
  setInterval(refreshIfShown, ASK_EVERY_MS);
  return counts;
}

/** @param {Proposal} proposal */
export const proposalTitle = ({ title, entity }) => words(title) + (entity ? `: ${noun(entity)}` : "");

/** @param {Proposal} proposal */
export const proposalBadge = ({ status, waits }) =>
  waits ? badge("Waits for you", "info") : badge(words(status), TONES[status]);

/** @param {Proposal} proposal */
export const proposedBy = ({ proposer, client, is_agent }) =>
  is_agent ? [client ?? "An agent", faint(" for ", proposer)] : [proposer, client && faint(" with ", client)];

/** @param {Visit} visit */
export async function inboxPage({ signal }) {
  const list = region(async () => {
    const [ended, cursor] = ["ended", "cursor"].map(urlParameter);
    /** @type {{ proposals: Proposal[], next_cursor: string | null }} */
    const { proposals, next_cursor } = await request(withQuery("/console/api/proposals", { ended, cursor }));
    const rows = proposals.map((proposal) => [
      h("a", { class: "row-link", href: proposalUrl(proposal.proposal_id) }, proposalTitle(proposal)),
      proposalBadge(proposal),
      proposedBy(proposal),
      time(proposal.created_at),
    ]);
    const none = ended
      ? empty("inbox", "Nothing has been decided lately")
      : empty("inbox", "Nothing waits for approval", "What an agent may not do by itself appears here.");
    return [rows.length ? table(["Proposal", "Status", "From", "Made"], rows) : none, pager(next_cursor, list.reload)];
  });
  followInbox(list.refresh, signal);
  /** @type {[string, string][]} */
  const kinds = [
    ["", "Pending"],
    ["true", "Ended"],
  ];
  const choice = segments("Which", kinds, urlParameter("ended") ?? "", (ended) => {
    amendUrl({ ended });
    return list.reload();
  });
  await list.loaded;
  return [
    heading("Approvals", { about: "Changes that wait for a person. Nothing here has happened until it is approved." }),
    h("div", { class: "toolbar" }, choice),
    h("section", { class: "card" }, list.node),
  ];
}
