// The background runs, with their progress as it happens, whichever surface started them.

/** @import { Run, Values } from "../data/types.js" */
/** @import { Visit } from "../shell/router.js" */
import { surfaceName } from "../activity/feed.js";
import { call } from "../data/api.js";
import { boot, ownOperations } from "../data/catalog.js";
import { watch } from "../data/events.js";
import { amendUrl, urlParameter } from "../shell/router.js";
import { operationUrl, runUrl } from "../shell/urls.js";
import { linkButton, menu, segments } from "../ui/buttons.js";
import { h, select } from "../ui/dom.js";
import { time, words } from "../ui/format.js";
import { empty, faint, heading, table } from "../ui/page.js";
import { pager } from "../ui/pager.js";
import { region } from "../ui/region.js";
import { cancelButton, progressView, runTitle, STATES, statusBadge, took } from "./status.js";

/** @param {Visit} visit */
export async function runsPage({ signal }) {
  const runs = region(async () => {
    const [status, operation, cursor, whose] = ["status", "operation", "cursor", "whose"].map(urlParameter);
    const page = await call("list_runs", {
      status,
      operation,
      cursor,
      all_users: (boot.user.admin && !whose) || undefined,
    });
    if (page.runs.length) {
      const captions = ["Operation", "Status", "Progress", "Started by", "Submitted", "Took", ""];
      return [table(captions, page.runs.map(cells)), pager(page.next_cursor, runs.reload)];
    }
    if (status || operation) return empty("search", "No run matches");
    return empty("run", "No runs yet", "Long work appears here, whether a person, a program or a model starts it.");
  });
  watch("run", () => true, runs.refresh, signal);

  /** @param {Values} changes */
  function amend(changes) {
    amendUrl(changes);
    return runs.reload();
  }
  /** @param {string} name @param {string} any @param {string[]} values */
  function choice(name, any, values) {
    const options = values.map((value) => /** @type {[string, string]} */ ([value, words(value)]));
    const input = select([["", any], ...options], urlParameter(name), { "aria-label": words(name) });
    input.addEventListener("change", () => amend({ [name]: input.value }));
    return input;
  }
  const startable = ownOperations().filter((operation) => operation.background);
  const starters = startable.map(({ name, title }) => linkButton(title, operationUrl(name)));
  const toolbar = [
    choice("status", "Any status", Object.keys(STATES)),
    choice(
      "operation",
      "Any operation",
      startable.map(({ name }) => name),
    ),
    h("span", { class: "spacer" }),
    boot.user.admin &&
      segments(
        "Whose",
        [
          ["", "Everyone’s"],
          ["mine", "Mine"],
        ],
        urlParameter("whose") ?? "",
        (whose) => amend({ whose }),
      ),
  ];
  await runs.loaded;
  return [
    heading("Runs", {
      about: "Operations that work in the background.",
      actions: starters.length > 0 && menu("Start a run", starters, { icon: "run", look: "primary" }),
    }),
    h("div", { class: "toolbar" }, toolbar),
    h("section", { class: "card" }, runs.node),
  ];
}

/** @param {Run} run */
const cells = (run) => [
  h("a", { class: "row-link", href: runUrl(run.run_id) }, runTitle(run)),
  statusBadge(run),
  progressView(run),
  [run.user, faint(" · ", run.client ?? surfaceName(run.surface))],
  time(run.created_at),
  took(run),
  cancelButton(run),
];
