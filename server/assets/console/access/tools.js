// The tool listing as a model sees it for this person, and how much of its budget it takes.

/** @import { Values } from "../data/types.js" */
import { request } from "../data/api.js";
import { h } from "../ui/dom.js";
import { counted, number } from "../ui/format.js";
import { badge, card, disclosure, faint, heading, json, padded } from "../ui/page.js";

export async function toolsPage() {
  const { instructions, tools, size, budget } = await request("/console/api/tools");
  const meter = h("progress", { value: size, max: budget, "aria-label": "Share of the budget" });
  const share = [
    h("strong", {}, number(size)),
    ` of ${number(budget)} characters `,
    faint(`(${Math.round((size / budget) * 100)}%)`),
  ];
  return [
    heading("Tools", {
      about: "What a model reads in every conversation, when it is connected as you with full scope.",
    }),
    h("div", { class: "stack" }, [
      card("Size", padded(h("p", {}, share), meter)),
      instructions && card("Instructions", padded(h("p", { class: "verbatim" }, instructions))),
      card(counted(tools.length, "tool"), h("div", { class: "tools" }, tools.map(toolView))),
    ]),
  ];
}

/** @param {Values} tool */
function toolView(tool) {
  const { readOnlyHint, destructiveHint } = tool.annotations ?? {};
  const kind = readOnlyHint
    ? badge("Reads", "good")
    : destructiveHint
      ? badge("Destructive", "bad")
      : badge("Writes", "info");
  const size = faint(`${number(JSON.stringify(tool).length)} characters`);
  const title = h("span", { class: "tool-title" }, h("code", {}, tool.name), kind, size);
  return disclosure([title, h("span", { class: "faint verbatim" }, tool.description)], json(tool));
}
