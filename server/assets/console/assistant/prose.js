// Shows a model's Markdown: paragraphs, headings, lists, tables, code, bold text and links into this console.
// Other links stay text and images are never loaded, so that a misled model cannot send data out through either.

/** @import { Content } from "../ui/dom.js" */
import { consolePath } from "../shell/urls.js";
import { h } from "../ui/dom.js";
import { scrollingTable } from "../ui/page.js";

const ITEM = /^\s*(?:[-*•]|\d+[.)])\s+/;
const DEEPEST = 6;
const HEADING = /^#{1,6}\s+/;
const SPANS = /(`[^`\n]+`|\*\*[^*\n]+\*\*|\[[^[\]\n]+\]\([^()\s]+\)|https?:\/\/[^\s<>]*[^\s<>.,;:)])/;

/** @param {string} text */
export function prose(text) {
  const parts = text.split(/^```.*\n?/m).map((part, at) => (at % 2 ? h("pre", {}, part.trimEnd()) : blocks(part)));
  return h("div", { class: "prose" }, parts);
}

/** @param {string} line */
function kindOf(line) {
  if (!line.trim()) return "blank";
  if (ITEM.test(line)) return /^\s*\d/.test(line) ? "ol" : "ul";
  return line.trim().startsWith("|") ? "table" : HEADING.test(line) ? "heading" : "text";
}

/** @param {string} line */
const indent = (line) => line.length - line.trimStart().length;

/** @param {string} text @returns {Content} */
function blocks(text, depth = 0) {
  /** @type {string[][]} */
  const runs = [];
  for (const line of text.split("\n")) {
    const last = runs.at(-1);
    const isWithin = last && ITEM.test(last[0]) && line.trim() && indent(line) > indent(last[0]);
    if (last && (isWithin || kindOf(last[0]) === kindOf(line))) last.push(line);
    else runs.push([line]);
  }
  return runs.map((lines) => block(lines, depth));
}

/** @param {string[]} lines All of one kind. @param {number} depth @returns {Content} */
function block(lines, depth) {
  const kind = kindOf(lines[0]);
  if (kind === "blank") return null;
  if (kind === "heading") return lines.map((line) => h("h3", {}, spans(line.replace(HEADING, ""))));
  if (kind === "text") return h("p", {}, spans(lines.join("\n")));
  if (kind !== "table") {
    const starts = lines.flatMap((line, at) =>
      at === 0 || depth === DEEPEST || indent(line) <= indent(lines[0]) ? at : [],
    );
    const items = starts.map((start, at) => {
      const within = lines.slice(start + 1, starts[at + 1]).join("\n");
      return h("li", {}, spans(lines[start].replace(ITEM, "")), within && blocks(within, depth + 1));
    });
    return h(kind, { start: kind === "ol" && parseInt(lines[0]) }, items);
  }
  const filled = lines.filter((line) => !/^[\s|:-]+$/.test(line));
  const [head = [], ...rows] = filled.map((line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split("|"),
  );
  /** @param {"th" | "td"} tag @param {string[]} texts */
  const cells = (tag, texts) => texts.map((text) => h(tag, {}, spans(text.trim())));
  return h(
    "div",
    { class: "inset" },
    scrollingTable(
      cells("th", head),
      rows.map((row) => h("tr", {}, cells("td", row))),
    ),
  );
}

/** @param {string} text @returns {Content} */
function spans(text) {
  return text.split(SPANS).map((part, at) => {
    if (at % 2 === 0) return part;
    if (part.startsWith("`")) return h("code", {}, part.slice(1, -1));
    if (part.startsWith("**")) return h("strong", {}, spans(part.slice(2, -2)));
    const [, label = part, url = part] = /^\[(.+)\]\((.+)\)$/.exec(part) ?? [];
    const href = consolePath(url);
    return href ? h("a", { href }, label === url ? label : spans(label)) : part;
  });
}
