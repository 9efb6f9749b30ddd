// Sends requests as the signed-in person, and turns each refusal into a `Problem`.

import { rooted } from "../shell/urls.js";

/** @import { Fault, Values } from "./types.js" */

export const sessionHeader = {
  "X-Onefold-Session": document.querySelector("meta[name=csrf]")?.getAttribute("content") ?? "",
};

/** What ties a form or a request to the session. */
export const proof = () => sessionHeader["X-Onefold-Session"];

/** Fires `ended` when the server no longer knows the session, and `renewed` once the person has a new one. */
export const session = new EventTarget();

/** Takes a 401. A late one, for the session before, says nothing of this one. @param {Record<string, string>} sent */
export function noteEnded(sent) {
  if (sent["X-Onefold-Session"] === proof()) session.dispatchEvent(new Event("ended"));
}

/** A request that failed, with a sentence that is fit to show. */
export class Problem extends Error {
  /** @param {{ status?: number, code?: string, detail?: string, errors?: Fault[], proposal_id?: string }} document */
  constructor({ status = 0, code = "unreachable", detail, errors = [], proposal_id, ...others }) {
    super(detail ?? (status ? `The server answered with status ${status}.` : "The server cannot be reached."));
    this.status = status;
    this.code = code;
    this.errors = errors;
    /** Set where the call waits for approval. */
    this.proposal_id = proposal_id;
    /** What only some calls answer with. @type {Values} */
    this.others = others;
  }
}

/** @param {unknown} error */
export const sentence = (error) => (error instanceof Error ? error.message : String(error));

/** The records that an error's sentence names. @param {unknown} error @returns {{ entity: string, id: string }[]} */
export const recordsNamedBy = (error) => (error instanceof Problem && error.others.records) || [];

/** @param {number} status @param {string} text @param {Record<string, string>} sent The headers. @returns {any} */
export function answer(status, text, sent) {
  let body;
  try {
    body = status === 204 ? {} : JSON.parse(text);
  } catch {
    // A proxy's error page.
    throw new Problem({ status });
  }
  if (status === 401) {
    noteEnded(sent);
    throw new Problem({ ...body, status, detail: "Your session has ended. Sign in again." });
  }
  if (status >= 400) throw new Problem({ ...body, status });
  return body;
}

/**
 * A GET, or with a body a POST.
 * @param {string} path
 * @param {{ body?: Values, method?: string, headers?: Record<string, string>, signal?: AbortSignal }} options
 */
export async function request(path, { body, method = body ? "POST" : "GET", headers, signal } = {}) {
  headers = { ...sessionHeader, ...(body && { "Content-Type": "application/json" }), ...headers };
  let response, text;
  try {
    response = await fetch(rooted(path), { method, headers, body: JSON.stringify(body), signal });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new Problem({});
  }
  return answer(response.status, text, headers);
}

/** @typedef {(operation: string, args: Values, headers?: Record<string, string>) => Promise<any>} Transport */

/** @type {Transport} */
let transport = (operation, args, headers) => request(`/console/api/call/${operation}`, { body: args, headers });

/** In a chat, calls go through the host. @param {Transport} other */
export const callThrough = (other) => (transport = other);

/** @param {string} operation @param {Values} [args] @param {Record<string, string>} [headers] */
export const call = (operation, args = {}, headers) => transport(operation, args, headers);

/** Makes it safe to send a write again after its answer was lost. */
export const idempotencyKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Whether a request may have arrived, though its answer has not. @param {unknown} error */
export const isUnanswered = (error) => error instanceof Problem && error.code === "unreachable" && error.status !== 413;

/**
 * Sends a write again, a few times, until its answer comes. It must have an idempotency key.
 * @template T @param {() => Promise<T>} send @returns {Promise<T>}
 */
export async function untilAnswered(send) {
  for (const wait of [300, 1500]) {
    try {
      return await send();
    } catch (error) {
      if (!isUnanswered(error)) throw error;
      await new Promise((resolve) => setTimeout(resolve, wait));
    }
  }
  return send().catch((error) => {
    if (isUnanswered(error)) error.message = "No answer came, so this may or may not have been done.";
    throw error;
  });
}

/**
 * Posts a file's bytes. `fetch` cannot tell how much of them has been sent.
 * @param {string} path @param {File} file @param {(fraction: number) => void} onProgress
 * @param {Record<string, string>} [more] Further headers.
 * @returns {Promise<any>}
 */
export async function upload(path, file, onProgress, more) {
  const post = new XMLHttpRequest();
  post.open("POST", rooted(path));
  const headers = { ...sessionHeader, "Content-Type": file.type || "application/octet-stream", ...more };
  for (const [name, value] of Object.entries(headers)) post.setRequestHeader(name, value);
  post.upload.addEventListener("progress", ({ loaded, total }) => onProgress(total ? loaded / total : 1));
  await new Promise((resolve) => {
    post.addEventListener("loadend", resolve);
    post.send(file);
  });
  return answer(post.status, post.responseText, headers);
}

/**
 * Saves what a capability link leads to.
 * @param {string} operation One that answers with a `url`.
 * @param {Values} args
 */
export async function download(operation, args) {
  const link = document.createElement("a");
  link.href = (await call(operation, args)).url;
  link.download = "";
  link.click();
}
