// Shows the page that the URL names, and follows the console's own links without loading the document again.

/** @import { Content } from "../ui/dom.js" */
import { Problem } from "../data/api.js";
import { boot } from "../data/catalog.js";
import { labelled } from "../data/labels.js";
import { fill } from "../ui/dom.js";
import { failure, missing } from "../ui/page.js";
import { isObject } from "../ui/result.js";
import { consolePath, pathOf, rooted, withQuery } from "./urls.js";

/**
 * @typedef {{ parts: string[], signal: AbortSignal }} Visit `signal` ends when the person leaves the page.
 * @typedef {(visit: Visit) => Content | Promise<Content>} Page
 * @typedef {[pattern: string, page: Page]} Route Each `*` in the pattern is one of the visit's `parts`.
 */

/** Fires `leave` when another page is asked for. */
export const navigation = new EventTarget();

/** @type {HTMLElement} */
let outlet;
/** @type {Route[]} */
let known = [];
let visit = new AbortController();
let shownUrl = "";
/** @type {(() => boolean)[]} */
let guards = [];
export const hasUnsavedInput = () => guards.some((test) => test());

/** @param {HTMLElement} main @param {Route[]} routes */
export function startRouter(main, routes) {
  [outlet, known] = [main, routes];
  document.addEventListener("click", followLink);
  window.addEventListener("popstate", () => (mayLeave() ? show() : history.pushState(null, "", rooted(shownUrl))));
  window.addEventListener("beforeunload", (event) => hasUnsavedInput() && event.preventDefault());
  void show({ focus: false });
}

/** Until the next page, leaving needs the person's word whenever `test` holds. @param {() => boolean} test */
export function guardInput(test) {
  guards.push(test);
}

export const mayLeave = () => !hasUnsavedInput() || confirm("Leave this page? What you typed has not been saved.");

/** @param {string} url @param {{ replace?: boolean }} options */
export function navigate(url, { replace = url === shownUrl } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", rooted(url));
  return show();
}

export const showAgain = () => show({ focus: false });

/** @param {string} name */
export const urlParameter = (name) => new URLSearchParams(location.search).get(name) || undefined;

/** A parameter that holds a JSON object. @param {string} name @returns {Record<string, any> | undefined} */
export function urlObject(name) {
  try {
    const value = JSON.parse(urlParameter(name) ?? "{}");
    if (isObject(value)) return Object.keys(value).length ? value : undefined;
  } catch {
    // Told below, like JSON of another shape.
  }
  throw new Problem({ status: 400, detail: `The ${name} in this address is not a JSON object.` });
}

/**
 * Changes parameters of the URL, for a page that redraws itself. A cursor holds only for the query that gave it.
 * @param {Record<string, unknown>} changes @param {{ replace?: boolean, state?: unknown }} options
 */
export function amendUrl(changes, { replace, state = null } = {}) {
  const present = Object.fromEntries(new URLSearchParams(location.search));
  shownUrl = withQuery(pathOf(), { ...present, cursor: null, ...changes });
  history[replace ? "replaceState" : "pushState"](state, "", rooted(shownUrl));
}

/** @param {MouseEvent} event */
function followLink(event) {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  const modified = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  const path = link && !link.target && consolePath(link.href);
  if (!path || modified || event.defaultPrevented) return;
  event.preventDefault();
  if (mayLeave()) void navigate(path);
}

/** @param {AbortSignal} signal */
async function draw(signal) {
  const path = pathOf().replace(/\/$/, "");
  for (const [pattern, page] of known) {
    const match = new RegExp(`^/console${pattern.replaceAll("*", "([^/]+)")}$`).exec(path);
    if (match) return labelled(await page({ parts: match.slice(1).map(decodePart), signal }));
  }
  throw missing();
}

/** @param {string} part */
function decodePart(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    throw missing();
  }
}

async function show({ focus = true } = {}) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  [shownUrl, guards] = [pathOf() + location.search, []];
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  navigation.dispatchEvent(new Event("leave"));
  // The page that is going must not act on the URL of the one that is coming.
  [outlet.ariaBusy, outlet.inert] = ["true", true];
  const content = await draw(signal).catch((error) => failure(error, showAgain));
  if (signal.aborted) return;
  outlet.replaceChildren();
  fill(outlet, content);
  [outlet.ariaBusy, outlet.inert] = [null, false];
  document.title = [outlet.querySelector("h1, h2")?.textContent, boot.application].filter(Boolean).join(" · ");
  if (!focus) return;
  window.scrollTo({ top: 0 });
  const first = outlet.querySelector("[data-first-focus]");
  (first instanceof HTMLElement ? first : outlet).focus({ preventScroll: true });
}
