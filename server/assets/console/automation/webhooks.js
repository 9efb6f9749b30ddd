// The webhooks that the person has a say over, and one of them with its deliveries.

/** @import { Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
import { announce, commit } from "../changes/commit.js";
import { call } from "../data/api.js";
import { boot, may } from "../data/catalog.js";
import { isPerTenant, tenants } from "../data/tenants.js";
import { navigate, urlParameter } from "../shell/router.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { captioned, h, select } from "../ui/dom.js";
import { time, words } from "../ui/format.js";
import { badge, card, empty, facts, heading, json, missing, notice, snippet, table } from "../ui/page.js";
import { region } from "../ui/region.js";
import { deliveriesView } from "./deliveries.js";

const LIST = "/console/webhooks";
const ACTIONS = ["create", "update", "delete", "restore"];

/** @param {Values} webhook */
const state = ({ paused }) => (paused ? badge("Paused", "warn") : badge("Active", "good"));

/** @param {string[]} names */
const listed = (names) => names.map((name) => words(name)).join(", ");

export async function webhooksPage() {
  /** @type {{ webhooks: Values[] }} */
  const { webhooks } = await call("list_webhooks");
  const rows = webhooks.map((each) => [
    h("a", { class: "row-link", href: `${LIST}/${each.id}` }, each.url),
    listed(each.entities),
    listed(each.actions),
    each.subscriber,
    state(each),
  ]);
  return [
    heading("Webhooks", {
      about: "Other systems that are told of changes.",
      actions: button("New webhook", subscribe, { icon: "plus", look: "primary" }),
    }),
    card(
      null,
      rows.length
        ? table(["URL", "Entities", "Actions", "Subscriber", "State"], rows)
        : empty("plug", "No webhooks yet"),
    ),
  ];
}

/** @param {string} caption @param {string[]} names @param {boolean} checked */
function choices(caption, names, checked) {
  const boxes = names.map((value) => h("input", { type: "checkbox", value, checked }));
  const labels = boxes.map((box) => h("label", { class: "check" }, box, words(box.value)));
  const chosen = () => boxes.filter((box) => box.checked).map((box) => box.value);
  return { node: h("fieldset", { class: "checks" }, h("legend", {}, caption), labels), chosen };
}

function subscribe() {
  const names = boot.entities
    .filter((entity) => may(entity, "read") && (boot.user.admin || isPerTenant(entity)))
    .map(({ name }) => name);
  const [entities, actions] = [choices("Entities", names, false), choices("Actions", ACTIONS, true)];
  const [url, filter] = [
    h("input", { type: "url", placeholder: "https://" }),
    h("input", { placeholder: '{"status": "open"}' }),
  ];
  /** @type {[string, string][]} */
  const places = tenants
    .filter(({ role }) => boot.user.admin || role === boot.roles.tenant[0])
    .map(({ id, name }) => [id, name]);
  const tenant = select(boot.user.admin ? [["", "All"], ...places] : places, null);
  async function submit() {
    if (!actions.chosen().length) throw new Error("Choose at least one action.");
    const { id } = await commit("create_webhook", {
      url: url.value,
      entities: entities.chosen(),
      actions: actions.chosen(),
      filter: filter.value.trim() ? JSON.parse(filter.value) : undefined,
      tenant_id: tenant.value || undefined,
    });
    navigate(`${LIST}/${id}`);
  }
  const body = [
    captioned("URL", url),
    tenant.length > 1 && captioned("Tenant", tenant),
    entities.node,
    actions.node,
    captioned("Filter, as JSON (optional)", filter),
  ];
  openDialog({ title: "New webhook", body, verb: "Subscribe", submit });
}

/** @param {Values} webhook @param {() => unknown} reload */
function controls({ id, paused }, reload) {
  async function showSecret() {
    const { secret } = await call("get_webhook_secret", { id });
    openDialog({
      title: "Signing secret",
      body: [h("p", {}, "The receiver checks each signature with this."), snippet(secret)],
    });
  }
  async function toggle() {
    await commit("update_webhook", { id, paused: !paused });
    await reload();
  }
  async function submit() {
    await commit("delete_webhook", { id });
    announce("Deleted.", false);
    navigate(LIST);
  }
  const body = h("p", {}, "Its deliveries go with it, also those that wait. This cannot be undone.");
  return [
    button("Refresh", reload),
    button("Signing secret", showSecret, { icon: "key" }),
    button(paused ? "Resume" : "Pause", toggle),
    button("Delete", () => openDialog({ title: "Delete this webhook?", body, verb: "Delete", danger: true, submit })),
  ];
}

/** @param {Visit} visit */
export async function webhookPage({ parts: [id] }) {
  const page = region(async () => {
    const webhook = (await call("list_webhooks")).webhooks.find((/** @type {Values} */ each) => each.id === id);
    if (!webhook) throw missing();
    const sent = await call("list_webhook_deliveries", { id, cursor: urlParameter("cursor") });
    const list = deliveriesView(
      sent,
      ["Event", "Record"],
      page.reload,
      (delivery) => () => commit("resend_webhook_delivery", { id, delivery_id: delivery.id }),
    );
    const about = facts([
      ["URL", webhook.url],
      ["Entities", listed(webhook.entities)],
      ["Actions", listed(webhook.actions)],
      webhook.filter && ["Filter", json(webhook.filter)],
      ["Subscriber", webhook.subscriber],
      ["Since", time(webhook.created_at)],
    ]);
    return [
      heading(new URL(webhook.url).host, {
        trail: [["Webhooks", LIST]],
        about: state(webhook),
        actions: controls(webhook, page.reload),
      }),
      h("div", { class: "stack" }, [
        webhook.paused && notice("warning", webhook.paused, " Its events wait until it is resumed."),
        card("About this webhook", about),
        card("Deliveries", sent.deliveries.length ? list : empty("activity", "Nothing has been sent yet")),
      ]),
    ];
  });
  await page.loaded;
  return page.node;
}
