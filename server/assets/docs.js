// Starts Swagger UI. The document lists what its reader may use, so it is fetched again after "Authorize".

/**
 * @typedef {{ url: string, headers: Record<string, string> }} OutgoingRequest
 * @typedef {{ specActions: { download: (url: string) => void } }} Ui
 * @typedef {(original: (payload: any) => unknown, system: any) => (payload: any) => unknown} ActionWrapper
 */

const documentUrl = location.pathname.replace(/\/docs\/?$/, "/api/v1/openapi.json");
/** @type {string | undefined} */
let token;

/** @param {string | undefined} accepted */
function describeFor(accepted) {
  token = accepted;
  ui.specActions.download(documentUrl);
}

/** A token that the server refuses would take the whole document away. @type {ActionWrapper} */
const authorize = (original, system) => async (payload) => {
  const value = payload.bearer?.value?.trim().replace(/^bearer\s+/i, "");
  system.errActions.clear({ source: "auth" });
  const tried = value && (await fetch(documentUrl, { headers: { Authorization: `Bearer ${value}` } }).catch(() => null));
  if (value && !tried?.ok) {
    const message = "The server does not take this token. It may be mistyped, expired or revoked.";
    return system.errActions.newAuthErr({ authId: "bearer", source: "auth", level: "error", message });
  }
  original(value ? { ...payload, bearer: { ...payload.bearer, value } } : payload);
  describeFor(value);
};

/** @type {ActionWrapper} */
const logout = (original) => (payload) => {
  original(payload);
  describeFor(undefined);
};

/** @type {Ui} */
const ui = /** @type {any} */ (globalThis).SwaggerUIBundle({
  url: documentUrl,
  dom_id: "#reference",
  validatorUrl: "none",
  docExpansion: "none",
  filter: true,
  plugins: [() => ({ statePlugins: { auth: { wrapActions: { authorize, logout } } } })],
  /** @param {OutgoingRequest} request */
  requestInterceptor(request) {
    if (token && request.url.endsWith(documentUrl)) {
      request.headers.Authorization = `Bearer ${token}`;
    }
    return request;
  },
});
