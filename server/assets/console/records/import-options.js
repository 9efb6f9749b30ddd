// The controls that say how a file is read, and the question for one that the file leaves open.

/** @import { Values } from "../data/types.js" */
import { button } from "../ui/buttons.js";
import { captioned, h, select } from "../ui/dom.js";
import { disclosure } from "../ui/page.js";

const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const BY_FILE = "As the file shows";

/** Those that are typed take other values too. @type {Record<string, { caption: string, typed?: boolean, choices: Values }>} */
const OPTIONS = {
  date_format: { caption: "Date format", choices: { dmy: "Day first", mdy: "Month first", ymd: "Year first" } },
  decimal: { caption: "Decimal mark", choices: { point: "Point: 1.5", comma: "Comma: 1,5" } },
  null_words: { caption: "Null words, such as NULL", choices: { null: "No value", text: "Text" } },
  encoding: {
    caption: "Encoding",
    typed: true,
    choices: { "windows-1252": "Western (Windows)", "utf-16le": "UTF-16" },
  },
  time_zone: { caption: "Time zone", typed: true, choices: { [ZONE]: ZONE, UTC: "UTC" } },
  sheet: { caption: "Sheet", typed: true, choices: {} },
};

/** @param {() => void} onAnswer */
export function readingOptions(onAnswer) {
  const controls = Object.fromEntries(
    Object.entries(OPTIONS).map(([name, { typed, choices }]) => [
      name,
      typed ? h("input", { placeholder: BY_FILE }) : select([["", BY_FILE], ...Object.entries(choices)], ""),
    ]),
  );
  const fields = Object.entries(controls).map(([name, control]) => captioned(OPTIONS[name].caption, control));
  return {
    view: disclosure("How to read the file", h("div", { class: "controls" }, fields)),
    values: () => Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value.trim()])),
    clear: () => Object.values(controls).forEach((control) => (control.value = "")),

    /** A button for each answer to what a refusal asks. @param {Values} refusal */
    question({ option, sheets }) {
      if (!Object.hasOwn(OPTIONS, option)) return null;
      const { caption, choices } = OPTIONS[option];
      /** @type {[string, string][]} */
      const answers = sheets?.map((/** @type {string} */ name) => [name, name]) ?? Object.entries(choices);
      /** @param {string} value */
      function choose(value) {
        controls[option].value = value;
        onAnswer();
      }
      const buttons = answers.map(([value, text]) => button(text, () => choose(value)));
      return h(
        "div",
        { class: "choice", role: "group", "aria-label": caption },
        h("strong", {}, `${caption}:`),
        buttons,
      );
    },
  };
}
