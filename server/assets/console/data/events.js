// Keeps this tab's one stream of server-sent events open, and tells pages when what they show has changed.

import { rooted } from "../shell/urls.js";
import { noteEnded, session, sessionHeader } from "./api.js";
import { boot } from "./catalog.js";

/** However many events come, a page is refreshed at most this often. */
const PACE_MS = 250;
const LONGEST_RETRY_MS = 30_000;

/** @type {Set<(kind: string, data: any) => void>} */
const listeners = new Set();
let lastId = "";

/**
 * Calls `refresh` after matching events, and after each connection, since some may have been missed.
 * @param {"change" | "run"} kind @param {(data: any) => boolean} matters @param {() => unknown} refresh
 * @param {AbortSignal} signal
 */
export function watch(kind, matters, refresh, signal) {
  let [stale, busy] = [false, false];
  /** @param {string} arrived @param {any} data */
  async function listener(arrived, data) {
    stale ||= arrived === "ready" || (arrived === kind && matters(data));
    if (busy) return;
    busy = true;
    while (stale && !signal.aborted) {
      stale = false;
      await refresh();
      await pause(PACE_MS);
    }
    busy = false;
  }
  if (signal.aborted) return;
  listeners.add(listener);
  signal.addEventListener("abort", () => listeners.delete(listener));
}

/** Calls `take` with the person's roles, at each connection and whenever they change. @param {(data: any) => void} take */
export function onStanding(take) {
  listeners.add((kind, data) => kind === "standing" && take(data));
}

/** After a write of its own, the page does not wait for the stream. */
export function refreshWatchers() {
  for (const listener of listeners) listener("ready", undefined);
}

/** A browser opens only six connections to one host, so a hidden tab gives its own up. */
export function followEvents() {
  let following = new AbortController();
  function follow() {
    following.abort();
    following = new AbortController();
    if (!document.hidden) void stayConnected(following.signal);
  }
  document.addEventListener("visibilitychange", follow);
  session.addEventListener("renewed", follow);
  follow();
}

/** @param {number} ms */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {AbortSignal} signal */
async function stayConnected(signal) {
  const url = `/api/v1/events${boot.user.admin ? "?all_users=true" : ""}`;
  for (let failures = 0; !signal.aborted; failures++) {
    const headers = { ...sessionHeader, ...(lastId && { "Last-Event-ID": lastId }) };
    const response = await fetch(rooted(url), { headers, signal, cache: "no-store" }).catch(() => undefined);
    if (response?.status === 401) return noteEnded(headers);
    if (response?.ok && response.body) {
      failures = 0;
      // A broken stream is opened again, like one that has ended.
      await readStream(response.body).catch(() => undefined);
    } else if (response) {
      lastId = "";
    }
    await pause(Math.min(1000 * 2 ** failures, LONGEST_RETRY_MS));
  }
}

/** @param {NonNullable<Response["body"]>} body */
async function readStream(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop() ?? "";
    blocks.forEach(dispatch);
  }
}

/** @param {string} block */
function dispatch(block) {
  const lines = block.split("\n");
  /** @param {string} name */
  const read = (name) =>
    lines
      .filter((line) => line.startsWith(`${name}:`))
      .map((line) => line.slice(name.length + 1).trim())
      .join("\n");
  const [kind, data] = [read("event"), read("data")];
  lastId = read("id") || lastId;
  if (!kind) return;
  const parsed = kind === "ready" ? undefined : JSON.parse(data || "{}");
  for (const listener of listeners) listener(kind, parsed);
}
