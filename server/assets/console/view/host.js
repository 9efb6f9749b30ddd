// Talks to the MCP host around this page, by the messages of MCP Apps.

/** @import { Values } from "../data/types.js" */
import { Problem } from "../data/api.js";

const VERSION = "2026-01-26";

/** @type {Map<number, PromiseWithResolvers<any>>} */
const waiting = new Map();
let lastId = 0;

/** @param {Values} message */
const post = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

/** @param {string} method @param {Values} params @returns {Promise<any>} */
export function ask(method, params) {
  const answer = Promise.withResolvers();
  waiting.set(++lastId, answer);
  post({ id: lastId, method, params });
  return answer.promise;
}

/** A tool's result, or else its refusal. @param {Values} result @returns {Values} */
export function outcomeOf({ isError, structuredContent, content }) {
  const text = content?.find((/** @type {Values} */ part) => part.type === "text")?.text;
  let body;
  try {
    body = structuredContent ?? JSON.parse(text);
  } catch {
    throw new Problem({ detail: text });
  }
  if (isError) throw new Problem(body);
  return body;
}

/** @param {string} name @param {Values} args */
export const callTool = async (name, args) =>
  outcomeOf(await ask("tools/call", { name, arguments: JSON.parse(JSON.stringify(args)) }));

/** @param {Values} context */
function follow({ theme, styles }) {
  const root = document.documentElement;
  if (theme) root.dataset.theme = theme;
  for (const [name, value] of Object.entries(styles?.variables ?? {})) {
    if (name.startsWith("--") && value) root.style.setProperty(name, value);
  }
}

/** @param {(method: string, params: Values) => unknown} notified */
export async function connect(notified) {
  window.addEventListener("message", ({ source, data }) => {
    if (source !== parent || data?.jsonrpc !== "2.0") return;
    const { id, method, params = {}, result, error } = data;
    if (method === "ui/notifications/host-context-changed") return follow(params);
    if (method && id == null) return notified(method, params);
    if (["ping", "ui/resource-teardown"].includes(method)) return post({ id, result: {} });
    if (method) return post({ id, error: { code: -32601, message: "Method not found" } });
    const answer = waiting.get(id);
    waiting.delete(id);
    return error ? answer?.reject(new Problem({ detail: error.message })) : answer?.resolve(result);
  });
  const appInfo = { name: "Onefold", version: "1" };
  const { hostContext } = await ask("ui/initialize", { appInfo, appCapabilities: {}, protocolVersion: VERSION });
  follow(hostContext ?? {});
  post({ method: "ui/notifications/initialized", params: {} });
  const resized = () => {
    const height = Math.ceil(document.body.getBoundingClientRect().height);
    post({ method: "ui/notifications/size-changed", params: { height } });
  };
  new ResizeObserver(resized).observe(document.body);
}
