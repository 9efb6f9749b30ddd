// Lets an admin reset a user's access, and make the link with which they choose a new password.

import { request } from "../data/api.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { snippet } from "../ui/page.js";

/** @param {string} id @param {string} email */
export function passwordLinkButton(id, email) {
  async function submit() {
    const { url } = await request(`/console/api/users/${id}/password-link`, { body: {} });
    const about = `Give this link to ${email}. It works once, within a day, and replaces any earlier link.`;
    openDialog({ title: "Password link", body: [h("p", {}, about), snippet(url)] });
  }
  function ask() {
    const body = h("p", {}, `The password, sessions, connected clients and tokens of ${email} end at once.`);
    openDialog({ title: "Make a password link?", body, verb: "Make the link", danger: true, submit });
  }
  return button("Make a password link", ask, { icon: "key" });
}
