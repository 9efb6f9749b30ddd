// The parts that pages are made of: headings, cards, tables, notices, and the loading, empty and failed states.

/** @import { Content } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
import { Problem, sentence } from "../data/api.js";
import { pathOf } from "../shell/urls.js";
import { button, copyButton, linkButton } from "./buttons.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

/**
 * @param {string} title
 * @param {{ about?: Content, trail?: [text: string, href: string][], actions?: Content }} parts
 */
export function heading(title, { about, trail, actions } = {}) {
  const links = trail?.map(([text, href]) => [h("a", { href }, text), icon("right")]);
  const crumbs = links && h("nav", { class: "trail", "aria-label": "Breadcrumbs" }, links);
  const text = h("div", {}, crumbs, h("h1", {}, title), about && h("p", { class: "about" }, about));
  return h("header", { class: "heading" }, text, h("div", { class: "actions" }, actions));
}

/** @param {Content} title @param {Content} body @param {Content} [actions] */
export function card(title, body, actions) {
  const header = title && h("header", {}, h("h2", {}, title), h("div", { class: "actions" }, actions));
  return h("section", { class: "card" }, header, body);
}

/** @param {Content[]} content */
export const padded = (...content) => h("div", { class: "padded stack" }, ...content);

/** @param {Content[]} content */
export const faint = (...content) => h("span", { class: "faint" }, ...content);

/** @param {string} text @param {string} [tone] */
export const badge = (text, tone = "plain") => h("span", { class: `badge ${tone}` }, text);

/** One condition that narrows a page. @param {Content} content @param {() => unknown} remove */
export const chip = (content, remove) =>
  h(
    "span",
    { class: "chip" },
    h("span", {}, content),
    button("Remove", remove, { icon: "close", look: "quiet", bare: true }),
  );

/** @param {"problem" | "warning" | "info"} tone @param {Content[]} content */
export const notice = (tone, ...content) =>
  h(
    "div",
    { class: `notice ${tone}`, role: tone === "info" ? null : "alert" },
    icon("alert"),
    h("div", {}, ...content),
  );

/** @param {string} text */
export const snippet = (text) => h("div", { class: "snippet" }, h("pre", { tabindex: 0 }, text), copyButton(text));

/** A part that opens on request. @param {Content} summary @param {Content[]} content */
export const disclosure = (summary, ...content) => h("details", {}, h("summary", {}, summary), ...content);

/** @param {unknown} value */
export const json = (value) => snippet(JSON.stringify(value, null, 2));

/** @param {([term: string, value: Content] | false | null | undefined)[]} rows */
export const facts = (rows) =>
  h(
    "dl",
    { class: "facts" },
    rows.map((row) => row && h("div", {}, h("dt", {}, row[0]), h("dd", {}, row[1]))),
  );

/** A table that scrolls sideways by itself. @param {Content} head @param {Content} rows */
export const scrollingTable = (head, rows) =>
  h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)));

/**
 * @param {string[]} captions An empty one heads a column of buttons.
 * @param {Content[][]} rows @param {(column: number) => boolean} isNumeric
 */
export function table(captions, rows, isNumeric = () => false) {
  /** @param {number} at */
  const look = (at) => ({ class: captions[at] ? isNumeric(at) && "numeric" : "row-actions" });
  const head = captions.map((text, at) => h("th", look(at), text || h("span", { class: "unseen" }, "Actions")));
  return scrollingTable(
    head,
    rows.map((cells) =>
      h(
        "tr",
        {},
        cells.map((cell, at) => h("td", { ...look(at), "data-caption": captions[at] }, cell)),
      ),
    ),
  );
}

/** @param {IconName} name @param {string} title @param {Content} [text] @param {Content} [action] */
export const empty = (name, title, text, action) =>
  h("div", { class: "empty" }, icon(name), h("h2", {}, title), text && h("p", {}, text), action);

export const missing = () => new Problem({ status: 404, detail: "This page does not exist, or is not open to you." });

/** @param {unknown} error @param {() => unknown} retry */
export function failure(error, retry) {
  if (!(error instanceof Problem)) console.error(error);
  const absent = error instanceof Problem && error.status === 404;
  // Asking again does not mend a faulty address.
  const faulty = error instanceof Problem && [400, 422].includes(error.status);
  let way = absent || faulty ? linkButton("Go to the overview", "/console") : button("Try again", retry);
  if (faulty && location.search) way = linkButton("Reset this page", pathOf());
  const state = empty(absent ? "search" : "alert", absent ? "Not found" : "That did not work", sentence(error), way);
  state.role = "alert";
  return state;
}

export const skeleton = () =>
  h("div", { class: "skeleton", role: "img", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
