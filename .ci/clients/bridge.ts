// Lends an npm SDK client to the Python tests: `node bridge.ts PACKAGE URL TOKEN`.
// Prints the protocol version and the tools, then one result for each tool call on standard input, as lines of JSON.

import { createInterface } from "node:readline";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [sdk, url, token] = process.argv.slice(2);
const identity = { name: "onefold-checks", version: "1.0.0" };
const options = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };

async function connect(): Promise<[Client | OlderClient, string | undefined]> {
  switch (sdk) {
    case "@modelcontextprotocol/client": {
      const client = new Client(identity, { versionNegotiation: { mode: "auto" } });
      await client.connect(new StreamableHTTPClientTransport(new URL(url), options));
      return [client, client.getNegotiatedProtocolVersion()];
    }
    case "@modelcontextprotocol/sdk": {
      const client = new OlderClient(identity);
      const transport = new OlderTransport(new URL(url), options);
      await client.connect(transport);
      return [client, transport.protocolVersion];
    }
    default:
      throw new Error(`No client is known for ${sdk}.`);
  }
}

const [client, protocol] = await connect();
// Listing also makes the client check later results against each tool's output schema.
const { tools } = await client.listTools();
console.log(JSON.stringify({ protocol, tools }));

for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line) as { name: string; arguments: Record<string, unknown> };
  console.log(JSON.stringify(await client.callTool(call)));
}
await client.close();
