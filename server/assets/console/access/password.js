// Lets an admin make the link with which a user chooses their password.

import { request } from "../data/api.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { snippet } from "../ui/page.js";

/** @param {string} id @param {string} email */
export function passwordLinkButton(id, email) {
  async function make() {
    const { url } = await request(`/console/api/users/${id}/password-link`, { body: {} });
    const about = `Give this link to ${email}. It works once, within a day, and replaces any earlier link.`;
    openDialog({ title: "Password link", body: [h("p", {}, about), snippet(url)] });
  }
  return button("Make a password link", make, { icon: "key" });
}
