// The mail that the application has sent, or kept for want of a mail server.

import { request } from "../data/api.js";
import { urlParameter } from "../shell/router.js";
import { withQuery } from "../shell/urls.js";
import { button } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { card, empty, heading, notice } from "../ui/page.js";
import { region } from "../ui/region.js";
import { deliveriesView } from "./deliveries.js";

export async function outboxPage() {
  const page = region(async () => {
    const mail = await request(withQuery("/console/api/mail", { cursor: urlParameter("cursor") }));
    const list = deliveriesView(
      mail,
      ["Subject", "To"],
      page.reload,
      ({ id, status }) =>
        mail.has_server && status !== "sent" && (() => request(`/console/api/mail/${id}`, { body: {} })),
    );
    return h("div", { class: "stack" }, [
      !mail.has_server && notice("info", "No mail server is set, so mail stays here. ONEFOLD_SMTP_URL names one."),
      card(null, mail.deliveries.length ? list : empty("inbox", "No mail yet")),
    ]);
  });
  await page.loaded;
  return [
    heading("Outbox", { about: "The mail that the application sends.", actions: button("Refresh", page.reload) }),
    page.node,
  ];
}
