// The first page: how many records there are of each kind, and what has happened lately.

/** @import { Entity } from "../data/types.js" */
/** @import { Visit } from "./router.js" */
import { ownInvitations } from "../access/invitations.js";
import { recentChanges } from "../activity/feed.js";
import { call } from "../data/api.js";
import { boot, may, modules } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { withinTenant } from "../data/tenants.js";
import { linkButton } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { number, plural, words } from "../ui/format.js";
import { card, heading } from "../ui/page.js";
import { entityUrl, has } from "./destinations.js";
import { activityUrl } from "./urls.js";

/** @param {Visit} visit */
export function overviewPage({ signal }) {
  const about = `What ${boot.user.email} may see of ${boot.application}.`;
  const sections = [...modules()].map(([module, entities]) =>
    h(
      "section",
      { class: "module" },
      h("h2", {}, words(module)),
      h(
        "div",
        { class: "tiles" },
        entities.map((entity) => tile(entity, signal)),
      ),
    ),
  );
  return [
    heading("Overview", { about, actions: linkButton("Connect a client", "/console/connect", { icon: "plug" }) }),
    has.tenants() && ownInvitations(signal).node,
    sections,
    card("Latest changes", recentChanges({}, signal).node, linkButton("All activity", activityUrl())),
  ];
}

/** @param {Entity} entity @param {AbortSignal} signal */
function tile(entity, signal) {
  const total = h("strong", {}, "–");
  const count = () =>
    call("aggregate_records", { entity: entity.name, filter: withinTenant(entity) })
      .then(({ groups }) => (total.textContent = number(groups[0].count)))
      .catch((error) => (total.title = error.message))
      .finally(() => (total.ariaBusy = null));
  if (may(entity, "read")) {
    total.ariaBusy = "true";
    void count();
    watch("change", (entry) => entry.entity === entity.name, count, signal);
  }
  const name = h("span", {}, plural(words(entity.name)));
  return h("a", { class: "tile", href: entityUrl(entity), title: entity.description }, name, total);
}
