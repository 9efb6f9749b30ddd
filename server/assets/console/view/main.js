// The view that an MCP host shows for one tool call. The server links it, with what it imports, into one page.

/** @import { Values } from "../data/types.js" */
import { isTime } from "../charts/groups.js";
import { groupsView } from "../charts/results.js";
import { callThrough, Problem, sentence } from "../data/api.js";
import { labelled } from "../data/labels.js";
import { fill, h } from "../ui/dom.js";
import { card, faint, notice, padded, skeleton } from "../ui/page.js";
import { resultView } from "../ui/result.js";
import { dryRunView, proposalView } from "./changes.js";
import { describe, describeAlong } from "./entities.js";
import { ask, callTool, connect, outcomeOf } from "./host.js";
import { listOf, recordsView, recordView } from "./records.js";

const main = h("main", { class: "view stack" }, skeleton());
/** @type {Values} */
let args = {};

/** A host need not say which tool was called, so the result's form decides. @param {Values} result */
async function viewOf(result) {
  if (result.dry_run === true && Array.isArray(result.changes)) return dryRunView(result);
  const entity = await describe(args.entity);
  if (entity && Array.isArray(result.records) && "next_cursor" in result) return recordsView(entity, args, result);
  if (entity?.key.length && entity.key.every((name) => name in result)) return recordView(entity, args, result);
  if (entity && Array.isArray(result.groups)) {
    const groupBy = listOf(args.group_by);
    await describeAlong(entity, groupBy);
    const measures = Object.keys(result.groups[0] ?? {}).filter((name) => !groupBy.includes(name));
    const isOverTime =
      groupBy.length > 0 && isTime(entity, groupBy[0]) && [undefined, groupBy[0]].includes(listOf(args.sort)[0]);
    return groupsView(entity, groupBy, measures, isOverTime ? "line" : "bar", result);
  }
  const own = Object.entries(result).filter(([name]) => !name.startsWith("_"));
  return card(null, padded(own.length ? resultView(Object.fromEntries(own)) : "Done."));
}

/** @param {Values} answer */
async function show(answer) {
  let content;
  try {
    const result = outcomeOf(answer);
    const link = result._web_url && h("p", {}, h("a", { href: result._web_url }, "Open in the console"));
    content = [await viewOf(result), result._note && faint(result._note), link];
  } catch (error) {
    const { proposal_id: id, others, code } = error instanceof Problem ? error : new Problem({});
    content = id
      ? await proposalView(id, others.approval_url)
      : notice(code === "confirmation_required" ? "warning" : "problem", sentence(error));
  }
  fill(main, await labelled(content));
}

// The page may not navigate, so the host opens each link.
document.addEventListener("click", (event) => {
  const href = event.target instanceof Element && event.target.closest("a")?.getAttribute("href");
  if (!href) return;
  event.preventDefault();
  const url = URL.parse(href.replace(/^\/(?!\/)/, ""), document.documentElement.dataset.origin);
  // The console has no pages for the entities of other services.
  const isOfService = /^\/console\/records\/\w+\./.test(href);
  if (url && /^https?:$/.test(url.protocol) && !isOfService) ask("ui/open-link", { url: url.href }).catch(() => {});
});

callThrough(callTool);
document.body.append(main);
void connect((method, params) => {
  if (method === "ui/notifications/tool-input") args = params.arguments ?? {};
  else if (method === "ui/notifications/tool-result") void show(params);
  else if (method === "ui/notifications/tool-cancelled") fill(main, faint("The call was cancelled."));
});
