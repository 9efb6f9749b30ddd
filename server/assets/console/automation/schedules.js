// The schedules, with their last and next times.

/** @import { Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
import { announce, commit } from "../changes/commit.js";
import { call } from "../data/api.js";
import { watch } from "../data/events.js";
import { STATES } from "../runs/status.js";
import { runUrl } from "../shell/urls.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { counted, time, words } from "../ui/format.js";
import { badge, card, faint, heading, table } from "../ui/page.js";
import { region } from "../ui/region.js";

/** @param {Visit} visit */
export async function schedulesPage({ signal }) {
  const page = region(async () => {
    /** @type {{ schedules: Values[] }} */
    const { schedules } = await call("list_schedules");
    return table(
      ["Schedule", "When", "Last", "Next", ""],
      schedules.map((each) => cells(each, page.reload)),
    );
  });
  watch("run", () => true, page.refresh, signal);
  await page.loaded;
  return [heading("Schedules", { about: "What the application does at set times." }), card(null, page.node)];
}

/** @param {Values} schedule @param {() => unknown} reload */
function cells({ operation, title, description, cron, zone, last_at, last_run_id, last_status, next_at }, reload) {
  async function submit() {
    const { run_ids } = await commit("run_schedule", { operation });
    announce(`Started ${counted(run_ids.length, "run")}.`, false);
    await reload();
  }
  const ask = () => openDialog({ title: `${title} now?`, body: h("p", {}, description), verb: "Run now", submit });
  return [
    h("strong", {}, title),
    [h("code", {}, cron), faint(" in ", zone)],
    [
      last_at ? time(last_at) : faint("Never"),
      last_run_id && [" ", h("a", { href: runUrl(last_run_id) }, badge(words(last_status), STATES[last_status]))],
    ],
    next_at && time(next_at),
    button("Run now", ask, { icon: "run" }),
  ];
}
