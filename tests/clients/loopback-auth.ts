// What an application supplies to either npm SDK for OAuth: storage, and a callback on a loopback port of its own.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";

import type {
  OAuthClientProvider,
  OAuthDiscoveryState,
  StoredOAuthClientInformation,
  StoredOAuthTokens,
} from "@modelcontextprotocol/client";

export async function loopbackAuth(name: string) {
  const listener = createServer((_, response) => response.end("You can close this page.")).listen(0, "127.0.0.1");
  await once(listener, "listening");
  const redirectUrl = `http://127.0.0.1:${String((listener.address() as AddressInfo).port)}/callback`;
  const state = randomUUID();
  let client: StoredOAuthClientInformation | undefined;
  let discovery: OAuthDiscoveryState | undefined;
  let tokens: StoredOAuthTokens | undefined;
  let verifier = "";
  let visit: URL | undefined;

  const provider = {
    redirectUrl,
    clientMetadata: {
      client_name: name,
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
    },
    state: () => state,
    clientInformation: () => client,
    saveClientInformation: (value) => void (client = value),
    discoveryState: () => discovery,
    saveDiscoveryState: (value) => void (discovery = value),
    tokens: () => tokens,
    saveTokens: (value) => void (tokens = value),
    codeVerifier: () => verifier,
    saveCodeVerifier: (value) => void (verifier = value),
    redirectToAuthorization: (value) => void (visit = value),
  } satisfies OAuthClientProvider;

  return {
    provider,
    async callback() {
      console.log(JSON.stringify({ visit }));
      const [request] = (await once(listener, "request", { signal: AbortSignal.timeout(60_000) })) as [IncomingMessage];
      const { searchParams } = new URL(request.url ?? "", redirectUrl);
      assert.equal(searchParams.get("state"), state);
      return searchParams;
    },
    spoil() {
      const held = tokens;
      tokens &&= { ...tokens, access_token: "spoiled" };
      return held;
    },
    close() {
      listener.close().closeAllConnections();
    },
  };
}
