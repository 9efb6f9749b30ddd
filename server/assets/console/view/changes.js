// A dry run or a proposal in a chat, as a difference. Nothing is approved here: that takes a session of the console.

/** @import { Values, Write } from "../data/types.js" */
import { tally, writesView } from "../changes/writes.js";
import { linkButton } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { counted, number, words } from "../ui/format.js";
import { card, faint, notice, padded } from "../ui/page.js";
import { describe, describeAlong } from "./entities.js";
import { ask } from "./host.js";

/** @param {Write[]} changes @param {number} more The writes beyond these. */
async function differences(changes, more) {
  for (const [name, writes] of Map.groupBy(changes, ({ entity }) => entity)) {
    await describeAlong(
      await describe(name),
      writes.flatMap(({ before, after }) => Object.keys({ ...before, ...after })),
    );
  }
  if (!changes.length) return faint("No record that you can see would change.");
  return [
    h("p", {}, `${words(tally(changes))}${more > 0 ? `, and ${number(more)} more that are not shown` : ""}.`),
    h("div", {}, writesView(changes, { first: 5, planned: true })),
  ];
}

/** @param {Values} preview */
export async function dryRunView({ changes, counts = {} }) {
  const all = Object.values(counts).flatMap((actions) => Object.values(actions));
  const more = all.reduce((sum, count) => sum + count, 0) - changes.length;
  return card("A preview: nothing has changed", padded(await differences(changes, more)));
}

/** @param {string} id @param {string} url */
export async function proposalView(id, url) {
  const read = ask("resources/read", { uri: `onefold://proposals/${encodeURIComponent(id)}` });
  /** @type {Values} */
  const {
    status = "pending",
    changes,
    more = [],
  } = await read.then(
    ({ contents }) => JSON.parse(contents[0].text),
    () => ({}),
  );
  const rest = more.map(
    (/** @type {Values} */ { action, count, entity }) => `${action} ${counted(count, `more ${entity}`)}`,
  );
  const open = linkButton(status === "pending" ? "Review and decide" : "Open", url, { look: "primary" });
  const body = [
    changes ? await differences(changes, 0) : faint("Its page shows what it would do."),
    rest.length > 0 && notice("warning", `It would also ${rest.join(", ")}.`),
  ];
  return card(status === "pending" ? "This waits for approval" : `This proposal is ${status}`, padded(body), open);
}
