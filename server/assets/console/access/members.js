// Who belongs to the person's tenants, who is invited, and the invitations that wait for the person.

/** @import { Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
import { announce, commit } from "../changes/commit.js";
import { call } from "../data/api.js";
import { boot, entityNamed, may, operationNamed } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { chosenTenant, impliedTenant, tenants } from "../data/tenants.js";
import { fieldSet } from "../fields/form.js";
import { reference } from "../fields/value.js";
import { urlParameter } from "../shell/router.js";
import { newUrl } from "../shell/urls.js";
import { button, linkButton } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { time } from "../ui/format.js";
import { badge, card, empty, faint, heading, padded, table } from "../ui/page.js";
import { pager } from "../ui/pager.js";
import { region } from "../ui/region.js";
import { invitationTable, invite, ownInvitations } from "./invitations.js";
import { ownRank, perTenant, rank, restart, roleBadge } from "./roles.js";
import { createTenant, tenantMenu } from "./tenants.js";

const PAGE = 100;

/** @param {Visit} visit */
export async function membersPage({ signal }) {
  const page = region(async () => {
    const filter = chosenTenant() && { tenant_id: chosenTenant()?.id };
    /** @param {string} entity @param {Values} rest */
    const list = (entity, rest) =>
      may(entityNamed(entity), "read") ? call("list_records", { entity, filter, ...rest }) : undefined;
    const [members, invited] = await Promise.all([
      list("membership", { expand: ["user"], sort: ["user.email"], limit: PAGE, cursor: urlParameter("cursor") }),
      list("invitation", { sort: ["email"], limit: 1000 }),
    ]);
    const nobody = empty("people", "No members", "Make a tenant, or ask someone in one to invite you.");
    return h("div", { class: "stack" }, [
      card(
        "Members",
        members?.records.length ? [memberTable(members.records), pager(members.next_cursor, page.reload)] : nobody,
      ),
      invited &&
        card("Open invitations", invited.records.length ? invitationTable(invited.records) : padded(faint("None."))),
    ]);
  });
  watch("change", ({ entity }) => ["membership", "invitation", "user"].includes(entity), page.refresh, signal);
  const [own, tenant] = [ownInvitations(signal), impliedTenant()];
  await Promise.all([page.loaded, own.loaded]);
  const actions = [
    operationNamed("create_tenant") && button("New tenant", createTenant),
    may(entityNamed("membership"), "create") && linkButton("Add a user", newUrl("membership")),
    operationNamed("invite_member") &&
      tenants.length > 0 &&
      button("Invite", invite, { icon: "plus", look: "primary" }),
    tenant && ownRank(tenant.id) === 0 && tenantMenu(tenant),
  ];
  const about = `Who belongs to ${tenant?.name ?? "your tenants"}, and in what role.`;
  return [heading("Members", { about, actions }), own.node, page.node];
}

/** @param {Values[]} members */
function memberTable(members) {
  const rows = members.map((member) => {
    const { user, user_id, tenant_id, role, created_at } = member;
    const [self, own] = [user_id === boot.user.id, ownRank(tenant_id)];
    const actions = [
      own === 0 && button("Change role", () => changeRole(member), { look: "quiet" }),
      (self || own === 0 || own < rank(role)) &&
        button(self ? "Leave" : "Remove", () => remove(member, self), { look: "quiet" }),
    ];
    const who = [h("strong", {}, user?.email), user?.name && faint(" ", user.name), self && [" ", badge("You")]];
    return [who, ...perTenant(reference("tenant", tenant_id)), roleBadge(role), time(created_at), actions];
  });
  return table(["Person", ...perTenant("Tenant"), "Role", "Since", ""], rows);
}

/** @param {Values} member */
function changeRole({ user, user_id, tenant_id, role }) {
  const form = fieldSet([{ name: "role", type: "enum", enum: boot.roles.tenant, required: true }], { role });
  const submit = () => form.submit((given) => commit("change_role", { tenant_id, user_id, ...given }));
  openDialog({
    title: `The role of ${user?.email} in ${nameOf(tenant_id)}`,
    body: form.node,
    verb: "Change role",
    submit,
  });
}

/** @param {string} tenant_id */
const nameOf = (tenant_id) => tenants.find(({ id }) => id === tenant_id)?.name ?? "this tenant";

/** @param {Values} member @param {boolean} self */
function remove({ user, user_id, tenant_id }, self) {
  const tenant = nameOf(tenant_id);
  async function submit() {
    await commit("remove_member", { tenant_id, user_id });
    return self ? restart() : announce("Removed.", false);
  }
  const title = self ? `Leave ${tenant}?` : `Remove ${user?.email} from ${tenant}?`;
  const body = h(
    "p",
    {},
    `${self ? "You" : "They"} lose access to its records at once, in every connected client too.`,
  );
  openDialog({ title, body, verb: self ? "Leave" : "Remove", danger: true, submit });
}
