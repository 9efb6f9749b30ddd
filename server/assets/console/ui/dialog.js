// Modal dialogs. The browser keeps the focus inside one, closes it on Escape, and gives the focus back.

/** @import { Content } from "./dom.js" */
import { errorView } from "../fields/value.js";
import { button, deliberate, pause, submitButton, whileBusy } from "./buttons.js";
import { fill, h, newId } from "./dom.js";
import { notice } from "./page.js";

export const UNSTOPPABLE = "This has been sent, and cannot be stopped. You are told how it ends.";

/** @param {HTMLDialogElement} dialog */
export function showModal(dialog) {
  dialog.addEventListener("close", () => {
    dialog.remove();
    // What opened it may be gone.
    if (document.activeElement === document.body) document.querySelector("main")?.focus({ preventScroll: true });
  });
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Opens a dialog with one action. It closes when `submit` ends, unless that returns false or throws.
 * @param {{ title: string, body: Content, verb?: string, danger?: boolean, submit?: () => unknown,
 *   stop?: () => boolean }} options Without a `verb` it only tells something. `stop` ends a `submit` that is under way,
 *   or says that it cannot.
 */
export function openDialog({ title, body, verb, danger, submit, stop }) {
  const [titleId, problem] = [newId(), h("div")];
  const action = deliberate(submitButton(verb ?? "", { look: danger ? "danger" : "primary" }));
  const cancel = button(verb ? "Cancel" : "Close", () => mayClose() && dialog.close());
  const content = h("div", { class: "dialog-body stack" }, body, problem);
  const footer = h("footer", {}, cancel, verb && action);
  const form = h("form", { novalidate: true }, h("h2", { id: titleId }, title), content, footer);
  const dialog = h("dialog", { "aria-labelledby": titleId }, form);
  let isWarned = false;
  function mayClose() {
    if (!action.ariaBusy || isWarned || stop?.()) return true;
    [isWarned, cancel.textContent] = [true, "Close"];
    fill(problem, notice("warning", UNSTOPPABLE));
    return false;
  }
  dialog.addEventListener("cancel", (event) => event.target === dialog && !mayClose() && event.preventDefault());
  async function attempt() {
    fill(problem);
    try {
      if ((await submit?.()) !== false) dialog.close();
    } catch (error) {
      if (!dialog.open) throw error;
      fill(problem, notice("problem", errorView(error)));
      problem.scrollIntoView({ block: "nearest" });
      pause(action);
    } finally {
      [isWarned, cancel.textContent] = [false, "Cancel"];
    }
  }
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void whileBusy(action, attempt);
  });
  dialog.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("a[href^='/']")) dialog.close();
  });
  showModal(dialog);
  if (danger || !verb) cancel.focus();
  return { action, dialog };
}
