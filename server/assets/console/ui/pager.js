// Moves between pages by cursor. Cursors lead only forwards, so the way back is kept in the history entry.

/** @import { Content } from "./dom.js" */
import { amendUrl, urlParameter } from "../shell/router.js";
import { button } from "./buttons.js";
import { h } from "./dom.js";

/** For a page whose rows have all gone. Says whether there is one before it. */
export function pageBack() {
  if (!urlParameter("cursor")) return false;
  const trail = history.state?.trail ?? [];
  amendUrl({ cursor: trail.at(-1) }, { replace: true, state: { trail: trail.slice(0, -1) } });
  return true;
}

/** @param {string | null} next @param {() => Promise<void>} reload @param {Content} [summary] */
export function pager(next, reload, summary) {
  const cursor = urlParameter("cursor");
  if (!cursor && !next && !summary) return null;
  /** @type {(string | undefined)[]} */
  const trail = history.state?.trail ?? [];
  /** @param {string | null | undefined} to @param {typeof trail} behind */
  async function go(to, behind) {
    amendUrl({ cursor: to }, { state: { trail: behind } });
    await reload();
    window.scrollTo({ top: 0 });
  }
  const backText = cursor && !trail.length ? "First page" : "Previous page";
  const back = button(backText, () => go(trail.at(-1), trail.slice(0, -1)), { icon: "left", bare: true });
  const forward = button("Next page", () => go(next, [...trail, cursor]), { icon: "right", bare: true });
  [back.disabled, forward.disabled] = [!cursor, !next];
  return h("footer", { class: "pager" }, summary, h("div", { class: "actions" }, back, forward));
}
