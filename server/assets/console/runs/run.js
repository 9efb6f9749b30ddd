// One run: its progress while it works, and then its result and artifacts.

/** @import { Run, Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
import { surfaceName } from "../activity/feed.js";
import { call, download } from "../data/api.js";
import { operationNamed } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { activityUrl } from "../shell/urls.js";
import { button } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { bytes, clock, number, time, words } from "../ui/format.js";
import { badge, card, facts, faint, heading, notice, padded, table } from "../ui/page.js";
import { region } from "../ui/region.js";
import { resultView } from "../ui/result.js";
import { cancelButton, isOpen, progressView, runTitle, statusBadge, took } from "./status.js";

/** @param {Visit} visit */
export async function runPage({ parts: [run_id], signal }) {
  const page = region(async () => {
    const run = await call("get_run_details", { run_id });
    const [{ artifacts }, answer] = await Promise.all([
      call("list_run_artifacts", { run_id }),
      run.status === "completed" && call("get_run_result", { run_id }),
    ]);
    const main = [
      isOpen(run) && card(run.status === "pending" ? "Waiting for its turn" : "Progress", padded(progressView(run))),
      run.error && notice(run.status === "failed" ? "problem" : "warning", run.error.detail),
      artifacts.length > 0 && card("Artifacts", artifactTable(run_id, artifacts)),
      answer && card("Result", padded(resultView(answer.result))),
      card("Events", run.events.length ? eventList(run.events) : padded(faint("None."))),
    ];
    const aside = [card("About this run", about(run)), card("Arguments", padded(resultView(run.arguments)))];
    return [
      heading(runTitle(run), {
        trail: [["Runs", "/console/runs"]],
        about: statusBadge(run),
        actions: cancelButton(run),
      }),
      h("div", { class: "split" }, h("div", { class: "stack" }, main), h("div", { class: "stack" }, aside)),
    ];
  });
  watch("run", (run) => run.run_id === run_id, page.refresh, signal);
  await page.loaded;
  return page.node;
}

/** @param {Run & { attempts: number, usage: Record<string, number>, change_id: string | null }} run */
function about(run) {
  const { change_id } = run;
  /** @type {[string, string][]} */
  const usage = Object.entries(run.usage ?? {}).map(([name, amount]) => [words(name), number(amount)]);
  return facts([
    ["Started by", run.user],
    ["Through", [run.client, " ", run.surface !== run.client && badge(surfaceName(run.surface))]],
    ["Submitted", time(run.created_at)],
    !isOpen(run) && ["Took", took(run)],
    run.attempts > 1 && ["Attempts", run.attempts],
    ...usage,
    Boolean(change_id) &&
      !operationNamed(run.operation)?.read_only && [
        "Writes",
        h("a", { href: activityUrl({ change_id }) }, "See them in Activity"),
      ],
    ["Run ID", h("code", {}, run.run_id)],
  ]);
}

/** @param {string} run_id @param {Values[]} artifacts */
function artifactTable(run_id, artifacts) {
  const rows = artifacts.map(({ id, name, size, content_type }) => {
    const save = () => download("download_run_artifact", { run_id, artifact_id: id, link: true });
    return [
      h("span", { class: "file" }, button(name, save, { icon: "download", look: "quiet" })),
      faint(content_type),
      bytes(size),
    ];
  });
  return table(["File", "Type", "Size"], rows, (at) => at === 2);
}

/** @param {{ at: string, message: string }[]} events */
const eventList = (events) =>
  h(
    "ol",
    { class: "events" },
    events.map(({ at, message }) => h("li", {}, faint(clock(at)), h("span", {}, message))),
  );
