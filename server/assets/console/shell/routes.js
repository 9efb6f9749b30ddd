// Which page answers which address. A page that the person's rules rule out has no route.

/** @import { Route } from "./router.js" */
import { clientsPage } from "../access/clients.js";
import { connectPage } from "../access/connect.js";
import { membersPage } from "../access/members.js";
import { toolsPage } from "../access/tools.js";
import { activityPage } from "../activity/page.js";
import { outboxPage } from "../automation/outbox.js";
import { schedulesPage } from "../automation/schedules.js";
import { webhookPage, webhooksPage } from "../automation/webhooks.js";
import { chartPage } from "../charts/page.js";
import { boot } from "../data/catalog.js";
import { operationsPage } from "../operations/list.js";
import { operationPage } from "../operations/page.js";
import { inboxPage } from "../proposals/inbox.js";
import { proposalPage } from "../proposals/proposal.js";
import { editPage, newPage } from "../records/editor.js";
import { listPage } from "../records/list.js";
import { recordPage } from "../records/record.js";
import { runsPage } from "../runs/list.js";
import { runPage } from "../runs/run.js";
import { has } from "./destinations.js";
import { overviewPage } from "./overview.js";

/** @returns {Route[]} */
export function routes() {
  /** @type {(Route | false)[]} */
  const all = [
    ["", overviewPage],
    ["/records/*", listPage],
    ["/records/*/*", recordPage],
    ["/records/*/*/edit", editPage],
    ["/new/*", newPage],
    ["/charts/*", chartPage],
    ["/activity", activityPage],
    ["/proposals", inboxPage],
    ["/proposals/*", proposalPage],
    has.operations() && ["/operations", operationsPage],
    has.operations() && ["/operations/*", operationPage],
    has.runs() && ["/runs", runsPage],
    has.runs() && ["/runs/*", runPage],
    boot.has_schedules && ["/schedules", schedulesPage],
    boot.has_webhooks && ["/webhooks", webhooksPage],
    boot.has_webhooks && ["/webhooks/*", webhookPage],
    boot.user.admin && ["/outbox", outboxPage],
    has.tenants() && ["/members", membersPage],
    ["/clients", clientsPage],
    ["/connect", connectPage],
    ["/tools", toolsPage],
  ];
  return all.filter((route) => route !== false);
}
