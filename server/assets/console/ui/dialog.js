// Modal dialogs. The browser keeps the focus inside one, closes it on Escape, and gives the focus back.

/** @import { Content } from "./dom.js" */
import { sentence } from "../data/api.js";
import { button, deliberate, pause, submitButton, whileBusy } from "./buttons.js";
import { fill, h, newId } from "./dom.js";
import { notice } from "./page.js";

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
 * @param {{ title: string, body: Content, verb?: string, danger?: boolean, submit?: () => unknown }} options
 *   Without a `verb` it only tells something.
 */
export function openDialog({ title, body, verb, danger, submit }) {
  const [titleId, problem] = [newId(), h("div")];
  const action = deliberate(submitButton(verb ?? "", { look: danger ? "danger" : "primary" }));
  const cancel = button(verb ? "Cancel" : "Close", () => dialog.close());
  const content = h("div", { class: "dialog-body stack" }, body, problem);
  const footer = h("footer", {}, cancel, verb && action);
  const form = h("form", { novalidate: true }, h("h2", { id: titleId }, title), content, footer);
  const dialog = h("dialog", { "aria-labelledby": titleId }, form);
  async function attempt() {
    fill(problem);
    try {
      if ((await submit?.()) !== false) dialog.close();
    } catch (error) {
      fill(problem, notice("problem", sentence(error)));
      problem.scrollIntoView({ block: "nearest" });
      pause(action);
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
  return { action };
}
