// How a run's state and progress look, and how it is cancelled.

/** @import { Run } from "../data/types.js" */
import { announce, commit } from "../changes/commit.js";
import { boot, operationNamed } from "../data/catalog.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { duration, number, words } from "../ui/format.js";
import { badge, faint } from "../ui/page.js";

/** @type {Record<string, string>} */
export const STATES = { pending: "plain", running: "info", completed: "good", failed: "bad", cancelled: "warn" };

/** @param {Run} run */
export const isOpen = ({ status }) => ["pending", "running"].includes(status);

/** @param {Run} run */
export const runTitle = ({ operation }) => operationNamed(operation)?.title ?? words(operation);

/** @param {Run} run */
export const statusBadge = ({ status }) => badge(words(status), STATES[status]);

/** @param {Run} run */
export const took = ({ started_at, finished_at }) =>
  started_at && finished_at ? duration(Date.parse(finished_at) - Date.parse(started_at)) : faint("—");

/** Without a total, the bar only shows that work goes on. @param {Run} run */
export function progressView(run) {
  const { status, phase, progress } = run;
  const count = progress && [number(progress.done), progress.total != null && ` of ${number(progress.total)}`];
  const known = progress?.total ? { value: progress.done, max: progress.total } : { value: status === "pending" && 0 };
  const bar = isOpen(run) && h("progress", { ...known, "aria-label": "Progress" });
  return h("div", { class: "progress" }, bar, faint(isOpen(run) && phase && [phase, count && " · "], count));
}

/** @param {Run} run */
export function cancelButton(run) {
  async function submit() {
    const { cancelled, status } = await commit("cancel_run", { run_id: run.run_id });
    announce(cancelled ? "The run is cancelled." : `The run had already ended: it is ${status}.`, false);
  }
  const body = h("p", {}, "It stops, and gives no result. What it has written so far stays.");
  const ask = () => openDialog({ title: `Stop ${runTitle(run)}?`, body, verb: "Stop the run", danger: true, submit });
  const isOwn = boot.user.admin || run.user === boot.user.email;
  return isOpen(run) && isOwn && Boolean(operationNamed("cancel_run")) && button("Cancel run", ask);
}
