// Follows one report to its end as an MCP task, and cancels another: `node tasks.ts URL TOKEN YEAR`.
// Prints what the SDK saw, as JSON.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";

const [address, token, year] = process.argv.slice(2);
const tasks = new TasksClientExtension();
const identity = { name: "Onefold checks", version: "1.0.0" };
const client = new Client(identity, { versionNegotiation: { mode: "auto" }, extensions: [tasks] });
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(address), { requestInit }));
// Listing makes the client check a task's result against the tool's output schema.
await client.listTools();

async function start(pause_ms: number): Promise<string> {
  const outcome = await tasks.callTool({ name: "sales_report", arguments: { year: Number(year), pause_ms } });
  if (outcome.kind !== "task") throw new Error("The call gave no task.");
  return outcome.task.taskId;
}

const messages: (string | undefined)[] = [];
const completed = await tasks.waitFor(await start(150), {
  pollIntervalMs: 100,
  onUpdate: (task) => void messages.push(task.statusMessage),
});
const slow = await start(5000);
await tasks.cancel(slow);
const cancelled = await tasks.waitFor(slow);
const plain = await tasks.callTool({ name: "list_runs", arguments: {} });
console.log(JSON.stringify({ messages, completed, cancelled, plain }));
await client.close();
