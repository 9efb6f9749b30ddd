// Starts Swagger UI. The document lists what its reader may use, so it is fetched again after "Authorize".

/**
 * @typedef {{ url: string, headers: Record<string, string> }} OutgoingRequest
 * @typedef {{ specActions: { download: (url: string) => void } }} Ui
 * @typedef {(original: (payload: any) => unknown) => (payload: any) => unknown} ActionWrapper
 */

const documentUrl = "/api/v1/openapi.json";
/** @type {string | undefined} */
let token;

/** @type {ActionWrapper} */
const thenReload = (original) => (payload) => {
  const result = original(payload);
  token = payload.bearer?.value;
  ui.specActions.download(documentUrl);
  return result;
};

/** @type {Ui} */
const ui = /** @type {any} */ (globalThis).SwaggerUIBundle({
  url: documentUrl,
  dom_id: "#reference",
  validatorUrl: "none",
  docExpansion: "none",
  filter: true,
  plugins: [() => ({ statePlugins: { auth: { wrapActions: { authorize: thenReload, logout: thenReload } } } })],
  /** @param {OutgoingRequest} request */
  requestInterceptor(request) {
    if (token && request.url.endsWith(documentUrl)) {
      request.headers.Authorization = `Bearer ${token}`;
    }
    return request;
  },
});
