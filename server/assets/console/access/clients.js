// The clients that the person has connected and their personal tokens, each of which they or an admin can revoke.

/** @import { Values } from "../data/types.js" */
import { announce } from "../changes/commit.js";
import { request } from "../data/api.js";
import { boot } from "../data/catalog.js";
import { tenants } from "../data/tenants.js";
import { activityUrl, NEW_TOKEN_URL, withQuery } from "../shell/urls.js";
import { button, linkButton } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { time } from "../ui/format.js";
import { badge, card, faint, heading, padded, table } from "../ui/page.js";
import { region } from "../ui/region.js";

/** @type {Record<string, [text: string, tone: string]>} */
const SCOPES = {
  read: ["Read", "good"],
  write: ["Read and write", "info"],
  delete: ["Read, write and delete", "warn"],
};

export async function clientsPage() {
  const query = new URLSearchParams(location.search);
  const [user_id, email] = [query.get("user_id"), query.get("email")];
  const isOwn = !user_id || user_id === boot.user.id;
  const page = region(async () => {
    /** @type {{ credentials: Values[] }} */
    const { credentials } = await request(withQuery("/console/api/credentials", { user_id }));
    /** @param {string} kind @param {string} none */
    function list(kind, none) {
      const rows = credentials.filter((each) => each.kind === kind).map((each) => cells(each, page.reload));
      return rows.length ? table(["Name", "May", "Since", "Until", ""], rows) : padded(faint(isOwn ? none : "None."));
    }
    const connect = isOwn && linkButton("Connect a client", "/console/connect", { icon: "plug" });
    const make = isOwn && linkButton("New token", NEW_TOKEN_URL, { icon: "plus" });
    return h("div", { class: "stack" }, [
      card("Connected clients", list("grant", "None yet. A client appears here once you have let it in."), connect),
      card("Personal tokens", list("token", "None. Scripts use these."), make),
      credentials.some(({ kind }) => kind === "client") && card("Client secrets", list("client", "")),
    ]);
  });
  await page.loaded;
  const about = isOwn ? "Each of these acts as you, with your rights and no more." : `Each of these acts as ${email}.`;
  return [heading("Clients and tokens", { about }), page.node];
}

/** For an admin, on a user's page. @param {string} user_id @param {string} email */
export const credentialsButton = (user_id, email) =>
  linkButton("Clients and tokens", withQuery("/console/clients", { user_id, email }), { icon: "plug" });

/** @param {Values} credential @param {() => unknown} reload */
function cells(
  { id, name, scope, tenant_id, created_at, expires_at, user, is_agent, write_budget, delete_budget },
  reload,
) {
  async function submit() {
    await request(`/console/api/credentials/${id}`, { method: "DELETE" });
    announce("Revoked.", false);
    await reload();
  }
  const body = h("p", {}, "Its next call is refused. What it has changed stays, and can be undone in Activity.");
  const revoke = () => openDialog({ title: `Revoke ${name}?`, body, verb: "Revoke", danger: true, submit });
  const tenant = tenant_id && (tenants.find((each) => each.id === tenant_id)?.name ?? "a tenant that you have left");
  return [
    h("strong", {}, name),
    [
      badge(...(SCOPES[scope] ?? [scope])),
      tenant && faint(` in ${tenant}`),
      is_agent &&
        scope !== "read" &&
        faint(
          write_budget || delete_budget
            ? ` · ${write_budget} writes and ${delete_budget} deletes an hour`
            : " · asks for every write",
        ),
    ],
    time(created_at),
    expires_at ? time(expires_at) : faint("No end"),
    [linkButton("Activity", activityUrl({ client: name, actor: user }), { look: "quiet" }), button("Revoke", revoke)],
  ];
}
