// How to connect each MCP client, and a script, to this server.

/** @import { Content } from "../ui/dom.js" */
import { boot } from "../data/catalog.js";
import { NEW_TOKEN_URL } from "../shell/urls.js";
import { linkButton } from "../ui/buttons.js";
import { h } from "../ui/dom.js";
import { card, heading, json, notice, padded, snippet } from "../ui/page.js";

export function connectPage() {
  const url = boot.mcp_url;
  const name = boot.application.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  const { protocol, hostname } = new URL(url);
  const isPublic = protocol === "https:" && !["localhost", "127.0.0.1", "[::1]"].includes(hostname);
  const hosted = () =>
    !isPublic &&
    notice("info", "It calls from its maker’s servers, so it needs a public https address. This is not one.");
  /** @param {string} text */
  const code = (text) => h("code", {}, text);
  /** @param {string} title @param {Content} text @param {Content} [rest] @param {Content} [action] */
  const guide = (title, text, rest, action) => card(title, padded(h("p", {}, text), rest), action);

  const guides = [
    guide(
      "Claude Code",
      ["Run this, then sign in with ", code("/mcp"), "."],
      snippet(`claude mcp add --transport http ${name} ${url}`),
    ),
    guide(
      "Scripts and other clients",
      "Send a personal token, to the same address or to REST.",
      snippet(`curl -H "Authorization: Bearer $TOKEN" ${new URL("api/v1/entities", url)}`),
      linkButton("New token", NEW_TOKEN_URL, { look: "quiet" }),
    ),
    guide("Cursor", ["Add this to ", code(".cursor/mcp.json"), "."], json({ mcpServers: { [name]: { url } } })),
    guide(
      "VS Code",
      ["Add this to ", code(".vscode/mcp.json"), "."],
      json({ servers: { [name]: { type: "http", url } } }),
    ),
    guide(
      "Claude, on the web or the desktop",
      "In the settings, add a custom connector with the address above.",
      hosted(),
    ),
    guide("ChatGPT", "In the settings, add a custom connector with the address above, and choose OAuth.", hosted()),
  ];
  const about = "Give a client this address. It opens a page where you sign in and choose what it may do.";
  return [
    heading("Connect a client", { about }),
    h("div", { class: "address" }, snippet(url)),
    h("div", { class: "pairs" }, guides),
  ];
}
