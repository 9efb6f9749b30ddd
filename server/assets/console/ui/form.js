// A form that fills a page: its fields on a card, with the buttons under them.

/** @import { Content } from "./dom.js" */
import { submitButton, whileBusy } from "./buttons.js";
import { UNSTOPPABLE } from "./dialog.js";
import { h } from "./dom.js";
import { toast } from "./toast.js";

/** @param {{ body: Content, verb: string, submit: () => unknown, others?: Content }} parts */
export function pageForm({ body, verb, submit, others }) {
  const action = submitButton(verb);
  const footer = h("footer", {}, action, others);
  const form = h(
    "form",
    { class: "card page-form", novalidate: true },
    h("div", { class: "padded stack" }, body),
    footer,
  );
  form.querySelector("input, textarea, select")?.toggleAttribute("data-first-focus");
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void whileBusy(action, submit);
  });
  footer.addEventListener("click", (event) => {
    if (!action.ariaBusy || !(event.target instanceof HTMLAnchorElement)) return;
    event.preventDefault();
    toast(UNSTOPPABLE);
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  return form;
}
