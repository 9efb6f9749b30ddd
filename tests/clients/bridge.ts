// Lends an npm SDK client to the Python tests: `node bridge.ts PACKAGE NAME URL [TOKEN]`.
// Prints the protocol version and the tools, then one result for each tool call on standard input, as lines of JSON.
// Without a token it first prints a URL to visit, and waits for the callback. The line "spoil" spoils its access token.

import { createInterface } from "node:readline";

import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { UnauthorizedError as OlderUnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { loopbackAuth } from "./loopback-auth.ts";

const [sdk, name, address, token] = process.argv.slice(2);
const url = new URL(address);
const identity = { name, version: "1.0.0" };
const auth = token ? undefined : await loopbackAuth(name);
const options = auth
  ? { authProvider: auth.provider }
  : { requestInit: { headers: { Authorization: `Bearer ${token}` } } };

// Given a callback, finishes the sign-in that the attempt before began.
async function connect(callback?: URLSearchParams): Promise<[Client | OlderClient, string | undefined]> {
  switch (sdk) {
    case "@modelcontextprotocol/client": {
      const client = new Client(identity, { versionNegotiation: { mode: "auto" } });
      const transport = new StreamableHTTPClientTransport(url, options);
      if (callback) await transport.finishAuth(callback);
      await client.connect(transport);
      return [client, client.getNegotiatedProtocolVersion()];
    }
    case "@modelcontextprotocol/sdk": {
      const client = new OlderClient(identity);
      const transport = new OlderTransport(url, options);
      if (callback) await transport.finishAuth(callback.get("code") ?? "");
      await client.connect(transport);
      return [client, transport.protocolVersion];
    }
    default:
      throw new Error(`No client is known for ${sdk}.`);
  }
}

const [client, protocol] = await connect().catch(async (error: unknown) => {
  if (!auth || !(error instanceof UnauthorizedError || error instanceof OlderUnauthorizedError)) throw error;
  return connect(await auth.callback());
});
// Listing also makes the client check later results against each tool's output schema.
const { tools } = await client.listTools();
console.log(JSON.stringify({ protocol, tools }));

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line) as "spoil" | { name: string; arguments: Record<string, unknown> };
  console.log(JSON.stringify(request === "spoil" ? auth?.spoil() : await client.callTool(request)));
}
await client.close();
auth?.close();
