// Who belongs to the person's tenants, who is invited, and the invitations that wait for the person.

/** @import { Field, Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
import { announce, commit } from "../changes/commit.js";
import { call } from "../data/api.js";
import { boot, entityNamed, may, operationNamed } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { chosenTenant, impliedTenant, tenants } from "../data/tenants.js";
import { fieldSet } from "../fields/form.js";
import { reference } from "../fields/value.js";
import { urlParameter } from "../shell/router.js";
import { editUrl, newUrl } from "../shell/urls.js";
import { button, linkButton } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { time, words } from "../ui/format.js";
import { badge, card, empty, faint, heading, padded, table } from "../ui/page.js";
import { pager } from "../ui/pager.js";
import { region } from "../ui/region.js";

const PAGE = 100;

/** 0 is the highest. @param {string | null | undefined} role */
const rank = (role) => boot.roles.tenant.indexOf(role ?? "");

/** An admin acts as an owner. @param {string} tenant_id */
const ownRank = (tenant_id) => (boot.user.admin ? 0 : rank(tenants.find(({ id }) => id === tenant_id)?.role));

/** What the person may use follows from their memberships, so the console starts again. */
const restart = () => location.reload();

/** @param {Visit} visit */
export async function membersPage({ signal }) {
  const page = region(async () => {
    const filter = chosenTenant() && { tenant_id: chosenTenant()?.id };
    /** @param {string} entity @param {Values} rest */
    const list = (entity, rest) =>
      may(entityNamed(entity), "read") ? call("list_records", { entity, filter, ...rest }) : undefined;
    const [own, members, invited] = await Promise.all([
      call("list_tenants"),
      list("membership", { expand: ["user"], sort: ["user.email"], limit: PAGE, cursor: urlParameter("cursor") }),
      list("invitation", { sort: ["email"], limit: 1000 }),
    ]);
    const nobody = empty("people", "No members", "Make a tenant, or ask someone in one to invite you.");
    return h("div", { class: "stack" }, [
      own.invitations.length > 0 && card("Invitations for you", offers(own.invitations)),
      card(
        "Members",
        members?.records.length ? [memberTable(members.records), pager(members.next_cursor, page.reload)] : nobody,
      ),
      invited &&
        card("Open invitations", invited.records.length ? invitationTable(invited.records) : padded(faint("None."))),
    ]);
  });
  watch("change", ({ entity }) => ["membership", "invitation", "user"].includes(entity), page.refresh, signal);
  await page.loaded;
  const actions = [
    operationNamed("create_tenant") && button("New tenant", createTenant),
    may(entityNamed("membership"), "create") && linkButton("Add a user", newUrl("membership")),
    operationNamed("invite_member") &&
      tenants.length > 0 &&
      button("Invite", invite, { icon: "plus", look: "primary" }),
  ];
  const about = `Who belongs to ${impliedTenant()?.name ?? "your tenants"}, and in what role.`;
  return [heading("Members", { about, actions }), page.node];
}

/** @param {string} role */
const roleBadge = (role) => badge(words(role), `hue hue-${Math.max(rank(role), 0) % 6}`);

/** The tenant's column is left out where there is just one. @template T @param {T} cell */
const perTenant = (cell) => (impliedTenant() ? [] : [cell]);

/** @param {Values[]} members */
function memberTable(members) {
  const rows = members.map((member) => {
    const { id, user, user_id, tenant_id, role, created_at } = member;
    const [self, own] = [user_id === boot.user.id, ownRank(tenant_id)];
    const actions = [
      may(entityNamed("membership"), "update") &&
        linkButton("Change role", editUrl("membership", id), { look: "quiet" }),
      (self || own === 0 || own < rank(role)) &&
        button(self ? "Leave" : "Remove", () => remove(member, self), { look: "quiet" }),
    ];
    const who = [h("strong", {}, user?.email), user?.name && faint(" ", user.name), self && [" ", badge("You")]];
    return [who, ...perTenant(reference("tenant", tenant_id)), roleBadge(role), time(created_at), actions];
  });
  return table(["Person", ...perTenant("Tenant"), "Role", "Since", ""], rows);
}

/** @param {Values[]} invitations */
function invitationTable(invitations) {
  const rows = invitations.map(({ id, email, tenant_id, role, invited_by, expires_at }) => {
    const withdraw = () => commit("revoke_invitation", { invitation_id: id }).then(() => announce("Withdrawn.", false));
    const until = Date.parse(expires_at) < Date.now() ? badge("Lapsed", "warn") : time(expires_at);
    const action = ownRank(tenant_id) <= rank(role) && button("Withdraw", withdraw, { look: "quiet" });
    const tenant = perTenant(reference("tenant", tenant_id));
    return [h("strong", {}, email), ...tenant, roleBadge(role), reference("user", invited_by), until, action];
  });
  return table(["Email", ...perTenant("Tenant"), "Role", "Invited by", "Open until", ""], rows);
}

/** @param {Values[]} invitations */
function offers(invitations) {
  const rows = invitations.map(({ invitation_id, tenant_name, role, expires_at }) => {
    const accept = () => commit("accept_invitation", { invitation_id }).then(restart);
    return [
      h("strong", {}, tenant_name),
      roleBadge(role),
      time(expires_at),
      button("Accept", accept, { look: "primary" }),
    ];
  });
  return table(["Tenant", "Role", "Open until", ""], rows);
}

/** @param {Values} member @param {boolean} self */
function remove({ user, user_id, tenant_id }, self) {
  const tenant = tenants.find(({ id }) => id === tenant_id)?.name ?? "this tenant";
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

function invite() {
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
  const about = h("p", {}, faint("No mail is sent. They need an account, and find the invitation on this page."));
  openDialog({ title: "Invite someone", body: [form.node, about], verb: "Invite", submit: () => form.submit(send) });
}

function createTenant() {
  const form = fieldSet([{ name: "name", type: "text", required: true }], {}, { brief: true });
  const submit = () => form.submit((given) => commit("create_tenant", given).then(restart));
  openDialog({ title: "New tenant", body: form.node, verb: "Create", submit });
}
