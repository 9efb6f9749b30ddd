// One tool call in the conversation: a line for a read, and for a write a preview that waits for the person's word.

/** @import { CallView } from "./loop.js" */
import { OUTDATED } from "../changes/commit.js";
import { previewView } from "../changes/writes.js";
import { operationNamed } from "../data/catalog.js";
import { activityUrl, consolePath, proposalUrl } from "../shell/urls.js";
import { button, deliberate, pause } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { noun } from "../ui/format.js";
import { badge, disclosure, faint, json, notice } from "../ui/page.js";
import { isObject } from "../ui/result.js";
import { linkIn } from "./loop.js";

/** @type {Record<string, [text: string, tone: string]>} */
const OUTCOMES = {
  done: ["Done", "good"],
  previewed: ["Only previewed", "plain"],
  refused: ["Refused", "warn"],
  failed: ["Failed", "bad"],
  proposed: ["Proposed", "info"],
};

/** @param {string} name @param {unknown} args @returns {CallView & { node: HTMLElement }} */
export function callView(name, args) {
  const title = operationNamed(name)?.title ?? name;
  const subject = isObject(args) && typeof args.entity === "string" && faint(" ", noun(args.entity));
  const [state, rest] = [h("span", {}, badge("Running")), h("div", { class: "stack" })];
  const details = disclosure([h("span", {}, title, subject), state], json(args));
  const node = h("div", { class: "call", role: "group", "aria-label": title, tabindex: -1 }, details, rest);

  return {
    node,
    approve: (rehearsal, again, signal) =>
      new Promise((resolve) => {
        const [changes, shown] = [rehearsal?.changes, rehearsal && previewView(rehearsal)];
        // Where the preview says little, the arguments are all that there is to judge by.
        details.open = !changes?.length;
        /** @param {boolean} allowed */
        function answer(allowed) {
          if (!choices.isConnected) return;
          if (choices.contains(document.activeElement)) node.focus();
          choices.remove();
          node.classList.remove("asking");
          fill(state, badge("Running"));
          resolve(allowed);
        }
        const look = operationNamed(name)?.takes_confirm ? "danger" : "primary";
        const approve = deliberate(button("Approve", () => answer(true), { look }));
        const choices = h(
          "div",
          { class: "actions" },
          approve,
          button("Refuse", () => answer(false)),
        );
        pause(approve);
        signal.addEventListener("abort", () => answer(false));
        node.classList.add("asking");
        fill(state, badge("Needs your approval", "info"));
        const erases =
          changes?.some(({ action }) => action === "purge") && notice("warning", "Erasing cannot be undone.");
        fill(
          rest,
          again && notice("warning", OUTDATED),
          shown ?? notice("warning", "This call cannot be previewed."),
          erases,
          choices,
        );
        choices.scrollIntoView({ block: "nearest" });
      }),
    end(outcome, result) {
      fill(state, badge(...OUTCOMES[outcome]));
      if (outcome === "failed") rest.append(h("p", { class: "fault" }, result.error));
      const page = typeof result._web_url === "string" && consolePath(result._web_url);
      const link = linkIn(name, result);
      const links = [
        result.proposal_id && h("a", { href: proposalUrl(result.proposal_id) }, "Review the proposal"),
        link &&
          (result.curl
            ? h("a", { href: link, target: "_blank" }, "Upload a file")
            : h("a", { href: link, download: "" }, "Download")),
        page && h("a", { href: page }, "Open"),
        result._change_id && h("a", { href: activityUrl({ change_id: result._change_id }) }, "See the change"),
      ];
      if (links.some(Boolean)) rest.append(h("p", { class: "links" }, links));
    },
  };
}
