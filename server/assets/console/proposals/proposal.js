// One proposal: why it waits, what it would do, and the person's decision.

/** @import { ProposalDetails } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
import { tally, writesView } from "../changes/writes.js";
import { request } from "../data/api.js";
import { operationNamed } from "../data/catalog.js";
import { refreshWatchers } from "../data/events.js";
import { activityUrl, runUrl } from "../shell/urls.js";
import { button, deliberate, pause } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { counted, time, words } from "../ui/format.js";
import { badge, card, disclosure, facts, faint, heading, json, notice, padded } from "../ui/page.js";
import { region } from "../ui/region.js";
import { resultView } from "../ui/result.js";
import { followInbox, proposalBadge, proposalTitle, proposedBy, refreshInbox } from "./inbox.js";

/** @param {Visit} visit */
export async function proposalPage({ parts: [id], signal }) {
  const path = `/console/api/proposals/${encodeURIComponent(id)}`;
  let standing = "";
  /** @param {ProposalDetails} proposal */
  const standingOf = ({ status, approved_by, may_approve }) => JSON.stringify([status, approved_by, may_approve]);

  /** @param {"approve" | "reject"} decision @param {string} [reason] */
  async function decide(decision, reason) {
    try {
      await request(`${path}/${decision}`, { body: { reason } });
    } finally {
      await page.reload();
      refreshInbox();
      refreshWatchers();
    }
  }
  const page = region(async () => {
    /** @type {ProposalDetails} */
    const proposal = await request(path);
    standing = standingOf(proposal);
    const main = [
      outcome(proposal),
      card("Why it needs approval", padded(h("ul", { class: "reasons" }, proposal.reasons.map(reasonView)))),
      proposal.calls.map(callCard),
      card(proposal.status === "pending" ? "What it would change" : "What was proposed", padded(changesView(proposal))),
      choices(proposal, decide),
    ];
    return [
      heading(proposalTitle(proposal), {
        trail: [["Approvals", "/console/proposals"]],
        about: proposalBadge(proposal),
      }),
      h("div", { class: "split" }, h("div", { class: "stack" }, main), card("About this proposal", about(proposal))),
    ];
  });
  // What the person has unfolded stays, unless someone else has decided.
  async function refresh() {
    const now = await request(path).catch(() => undefined);
    if (now && standingOf(now) !== standing) await page.refresh();
  }
  followInbox(refresh, signal);
  await page.loaded;
  return page.node;
}

/** @param {ProposalDetails} proposal */
function outcome({ status, reasons, reason, rejected_by, change_id, run_id }) {
  switch (status) {
    case "applied":
      return notice("info", "It has been applied. ", h("a", { href: activityUrl({ change_id }) }, "See the change"));
    case "rejected":
      return notice("info", `${rejected_by} rejected it, and nothing has changed.`, reason && h("p", {}, reason));
    case "stale":
      return notice("warning", "It can no longer be applied as shown, so nothing has changed. ", reason);
    case "expired":
      return notice("warning", "Nobody decided in time, so nothing has changed.");
  }
  if (!run_id) return null;
  const run = h("a", { href: runUrl(run_id) }, "a background run");
  if (reasons.every(({ is_approved }) => is_approved)) return notice("info", "It is approved, and ", run, " goes on.");
  return notice("info", "This is one step of ", run, ", which waits. The steps before it stay.");
}

/** @param {{ text: string, is_approved: boolean }} reason @param {number} _ @param {unknown[]} all */
const reasonView = ({ text, is_approved }, _, all) =>
  h("li", {}, text, " ", is_approved && all.length > 1 && badge("Approved", "good"));

/** The table may leave out rows, so the arguments are there in full too. @param {ProposalDetails["calls"][0]} call */
const callCard = ({ operation, arguments: args }) =>
  card(
    `It calls “${operationNamed(operation)?.title ?? words(operation)}”`,
    padded(resultView(args), JSON.stringify(args).length > 1000 && disclosure("All of the arguments", json(args))),
  );

/** @param {ProposalDetails} proposal */
function changesView({ changes, more, notes }) {
  const rest = more.map(({ action, count, entity }) => `${action} ${counted(count, `more ${entity}`)}`);
  return [
    h("p", {}, changes.length ? `${words(tally(changes))}.` : faint("No record that you can see.")),
    rest.length > 0 && notice("warning", `It would also ${rest.join(", ")}, too many to list.`),
    changes.length > 0 && h("div", {}, writesView(changes, { first: 25, planned: true, open: true })),
    notes.map((note) => notice("warning", note)),
  ];
}

/** @param {ProposalDetails} proposal @param {(decision: "approve" | "reject", reason?: string) => Promise<void>} decide */
function choices({ status, may_approve, may_reject, why_not, is_irreversible, is_agent }, decide) {
  if (status !== "pending") return null;
  const approve = deliberate(
    button("Approve", () => decide("approve"), { look: is_irreversible ? "danger" : "primary" }),
  );
  pause(approve);
  function askWhy() {
    const reason = h("textarea", { rows: 3, maxlength: 1000 });
    const body = h(
      "label",
      { class: "stack" },
      `Your reason, for the ${is_agent ? "agent" : "proposer"} (optional)`,
      reason,
    );
    openDialog({ title: "Reject this proposal?", body, verb: "Reject", submit: () => decide("reject", reason.value) });
  }
  return [
    why_not && notice("info", why_not),
    may_approve && is_irreversible && notice("warning", "This cannot be undone."),
    h("div", { class: "actions decision" }, may_approve && approve, may_reject && button("Reject", askWhy)),
  ];
}

/** @param {ProposalDetails} proposal */
const about = (proposal) =>
  facts([
    ["From", proposedBy(proposal)],
    ["Made", time(proposal.created_at)],
    proposal.status === "pending" && ["Expires", time(proposal.expires_at)],
    proposal.approved_by.length > 0 && ["Approved by", proposal.approved_by.join(", ")],
    ["Proposal ID", h("code", {}, proposal.proposal_id)],
  ]);
