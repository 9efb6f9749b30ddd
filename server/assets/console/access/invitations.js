// The invitations that a tenant has made, and those that wait for the person.

/** @import { Field, Values } from "../data/types.js" */
import { announce, commit } from "../changes/commit.js";
import { call } from "../data/api.js";
import { boot } from "../data/catalog.js";
import { lookAgain } from "../data/sight.js";
import { impliedTenant, tenants } from "../data/tenants.js";
import { fieldSet } from "../fields/form.js";
import { reference } from "../fields/value.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { time } from "../ui/format.js";
import { badge, card, faint, table } from "../ui/page.js";
import { region } from "../ui/region.js";
import { ownRank, perTenant, rank, restart, roleBadge } from "./roles.js";

/** @param {Values[]} invitations */
export function invitationTable(invitations) {
  const rows = invitations.map(({ id, email, tenant_id, role, invited_by, expires_at }) => {
    const withdraw = () => commit("revoke_invitation", { invitation_id: id }).then(() => announce("Withdrawn.", false));
    const until = Date.parse(expires_at) < Date.now() ? badge("Lapsed", "warn") : time(expires_at);
    const action = ownRank(tenant_id) <= rank(role) && button("Withdraw", withdraw, { look: "quiet" });
    const tenant = perTenant(reference("tenant", tenant_id));
    return [h("strong", {}, email), ...tenant, roleBadge(role), reference("user", invited_by), until, action];
  });
  return table(["Email", ...perTenant("Tenant"), "Role", "Invited by", "Open until", ""], rows);
}

/** @param {AbortSignal} signal */
export function ownInvitations(signal) {
  const own = region(async () => {
    /** @type {{ invitations: Values[] }} */
    const { invitations } = await call("list_tenants");
    const rows = invitations.map(({ invitation_id, tenant_name, role, invited_by, expires_at }) => {
      const accept = () => commit("accept_invitation", { invitation_id }).then(restart);
      const decline = () => commit("decline_invitation", { invitation_id }).then(own.reload);
      const actions = [button("Decline", decline, { look: "quiet" }), button("Accept", accept, { look: "primary" })];
      return [h("strong", {}, tenant_name), roleBadge(role), invited_by, time(expires_at), actions];
    });
    return rows.length > 0 && card("Invitations for you", table(["Tenant", "Role", "From", "Open until", ""], rows));
  });
  lookAgain(own.refresh, signal);
  return own;
}

export function invite() {
  const highest = Math.min(...tenants.map(({ id }) => ownRank(id)));
  const roles = boot.roles.tenant.slice(highest);
  /** @type {Field[]} */
  const fields = [
    ...perTenant({ name: "tenant_id", type: "uuid", references: "tenant", required: true }),
    { name: "email", type: "text", format: "email", required: true },
    { name: "role", type: "enum", enum: roles, required: true },
  ];
  const form = fieldSet(fields, { role: roles.at(-1) });
  /** @param {Values} given */
  async function send(given) {
    await commit("invite_member", { tenant_id: impliedTenant()?.id, ...given });
    announce(`${given.email} is invited.`, false);
  }
  const about = h("p", {}, faint("They get a mail, and find the invitation on their Overview."));
  openDialog({ title: "Invite someone", body: [form.node, about], verb: "Invite", submit: () => form.submit(send) });
}
