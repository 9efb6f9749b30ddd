// Runs a real OpenID provider on loopback: `node provider.ts PORT CLIENT_JSON id_token|userinfo`.
// The last argument says where it gives the email. Any login is an email, verified unless it starts with "unverified".
// The client `script` can get a JWT access token for any resource.

import Provider, { type ClientMetadata } from "oidc-provider";

const [port, client, emailIn] = process.argv.slice(2);
const issuer = `http://127.0.0.1:${port}`;
const about = (email: string) => ({ email, email_verified: !email.startsWith("unverified") });

new Provider(issuer, {
  clients: [
    JSON.parse(client) as ClientMetadata,
    { client_id: "script", token_endpoint_auth_method: "none", redirect_uris: [`${issuer}/done`] },
  ],
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"] },
  conformIdTokenClaims: emailIn === "userinfo",
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...about(sub) }) }),
  extraTokenClaims: (_, token) => ("accountId" in token ? about(token.accountId) : undefined),
  features: {
    userinfo: { enabled: emailIn === "userinfo" },
    resourceIndicators: { getResourceServerInfo: () => ({ scope: "api", accessTokenFormat: "jwt" }) },
  },
}).listen(Number(port), "127.0.0.1");
