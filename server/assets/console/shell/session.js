// Keeps the tab in step with the person's session and roles, either of which can end while a page is open.

/** @import { Standing } from "../data/types.js" */
import { proof, request, session, sessionHeader } from "../data/api.js";
import { boot } from "../data/catalog.js";
import { onStanding } from "../data/events.js";
import { tenants } from "../data/tenants.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { noun } from "../ui/format.js";
import { toast } from "../ui/toast.js";
import { hasUnsavedInput } from "./router.js";
import { rooted } from "./urls.js";

const LOOK_MS = 2000;
const NEWS = "onefold.news";

export function followSession() {
  const news = sessionStorage.getItem(NEWS);
  sessionStorage.removeItem(NEWS);
  if (news) toast(news, { failed: true });
  session.addEventListener("ended", awaitSignIn);
  const names = new Map(tenants.map(({ id, name }) => [id, name]));
  onStanding((standing) => takeStanding(standing, names));
}

/** Takes over the session that the browser has now, if it is the same person's. */
async function renew() {
  const now = await request("/console/api/session").catch(() => ({}));
  if (now.user !== boot.user.id || now.proof === proof()) return false;
  sessionHeader["X-Onefold-Session"] = now.proof;
  session.dispatchEvent(new Event("renewed"));
  return true;
}

let isAwaited = false;

/** The person signs in in another tab, so that this one keeps what they have typed. */
async function awaitSignIn() {
  if (isAwaited) return;
  isAwaited = true;
  if (!(await renew())) {
    const body = h("p", {}, "Sign in again in a new tab, and come back. What you have typed here stays.");
    const submit = () => {
      window.open(rooted("/console"));
      return false;
    };
    const { dialog } = openDialog({ title: "Your session has ended", body, verb: "Sign in", submit });
    do await new Promise((resolve) => setTimeout(resolve, LOOK_MS));
    while (document.hidden || !(await renew()));
    dialog.close();
    toast("You are signed in again.");
  }
  isAwaited = false;
}

/** What the person may use follows from their roles, so the console starts again. @param {Standing} now @param {Map<string, string>} names */
function takeStanding(now, names) {
  const before = boot.standing;
  boot.standing = now;
  const losses = [
    ...before.roles
      .filter((role) => !now.roles.includes(role))
      .map((role) => `You no longer have the role ${noun(role)}.`),
    ...Object.entries(before.tenants).flatMap(([id, role]) => {
      const [name, held] = [names.get(id) ?? "a tenant", now.tenants[id]];
      if (held === role) return [];
      return held ? `Your role in ${name} is now ${noun(held)}.` : `You are no longer a member of ${name}.`;
    }),
  ];
  const reload = () => location.reload();
  if (!losses.length) {
    if (JSON.stringify(before) !== JSON.stringify(now))
      toast("You have new access.", { action: button("Reload", reload) });
    return;
  }
  sessionStorage.setItem(NEWS, losses.join(" "));
  if (!hasUnsavedInput()) return reload();
  const body = h("p", {}, losses.join(" "), " To copy something that you typed, cancel first.");
  openDialog({ title: "Your access has changed", body, verb: "Go on", submit: reload });
}
