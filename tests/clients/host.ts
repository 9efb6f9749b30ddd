// A chat's page in small: it calls a tool, and shows the tool's view through the extension's own bridge.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AppBridge, getToolUiResourceUri, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";

// What the extension has a host enforce for a view that declares no domains.
const POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

async function show(token: string, name: string, args: Record<string, unknown>) {
  const client = new Client({ name: "host", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", location.href), { requestInit }));
  const tool = (await client.listTools()).tools.find((each) => each.name === name);
  const [page] = (await client.readResource({ uri: getToolUiResourceUri(tool ?? {}) ?? "" })).contents;
  const result = await client.callTool({ name, arguments: args });

  const frame = document.createElement("iframe");
  frame.sandbox.add("allow-scripts");
  frame.style.cssText = "width: 720px; max-width: 100%; border: 1px solid gray";
  document.body.replaceChildren(frame);
  const abilities = { openLinks: {}, serverTools: {}, serverResources: {} };
  const bridge = new AppBridge(client, { name: "host", version: "1" }, abilities, { hostContext: { theme: "light" } });
  const opened: string[] = [];
  bridge.onopenlink = ({ url }) => {
    opened.push(url);
    return Promise.resolve({});
  };
  bridge.addEventListener("sizechange", ({ height }) => {
    frame.style.height = `${String(height)}px`;
  });
  bridge.addEventListener("initialized", () => {
    void bridge.sendToolInput({ arguments: args }).then(() => bridge.sendToolResult(result));
  });
  if (!frame.contentWindow || !("text" in page)) throw new Error("There is no view to show.");
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = page.text.replace("<head>", `<head><meta http-equiv="Content-Security-Policy" content="${POLICY}">`);
  Object.assign(window, { bridge, opened });
}

Object.assign(window, { show });
