// A page of mail or of a webhook's events, each with its attempts and their answers.

/** @import { Values } from "../data/types.js" */
import { announce } from "../changes/commit.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { time, words } from "../ui/format.js";
import { badge, facts, faint, snippet, table } from "../ui/page.js";
import { pager } from "../ui/pager.js";

/** @type {Record<string, string>} */
const TONES = { pending: "info", sent: "good", failed: "bad", kept: "plain" };

/** @param {Values} delivery */
function details({ id, subject, about, created_at, next_attempt_at, attempts, text }) {
  const answers = attempts.map((/** @type {Values} */ { at, answer }) => [time(at), answer]);
  const body = [
    facts([
      ["Id", id],
      ["For", about],
      ["Made", time(created_at)],
      next_attempt_at && ["Next attempt", time(next_attempt_at)],
    ]),
    text && snippet(text),
    answers.length > 0 && table(["Attempt", "Answer"], answers),
  ];
  openDialog({ title: subject, body });
}

/**
 * @param {Values} page @param {[subject: string, about: string]} captions @param {() => Promise<void>} reload
 * @param {(delivery: Values) => (() => Promise<unknown>) | false} sender What sends one again, where that can be done.
 */
export function deliveriesView({ deliveries, next_cursor }, captions, reload, sender) {
  const rows = deliveries.map((/** @type {Values} */ delivery) => {
    const send = sender(delivery);
    async function again() {
      if (send) await send();
      announce("It is on its way again.", false);
      await reload();
    }
    return [
      delivery.subject,
      delivery.about,
      badge(words(delivery.status), TONES[delivery.status]),
      faint(delivery.attempts.at(-1)?.answer.slice(0, 60) ?? "—"),
      time(delivery.created_at),
      [button("Open", () => details(delivery), { look: "quiet" }), send && button("Send again", again)],
    ];
  });
  return [table([...captions, "Status", "Last answer", "Made", ""], rows), pager(next_cursor, reload)];
}
