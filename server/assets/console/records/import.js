// Imports a file in two steps: a dry run that shows what would happen, then the import itself.

/** @import { Entity, Fault, Values } from "../data/types.js" */
import { announce, isOutdated } from "../changes/commit.js";
import { writesView } from "../changes/writes.js";
import { Problem, sentence, upload } from "../data/api.js";
import { may } from "../data/catalog.js";
import { refreshWatchers } from "../data/events.js";
import { dropZone } from "../fields/upload.js";
import { withQuery } from "../shell/urls.js";
import { openDialog } from "../ui/dialog.js";
import { captioned, fill, h, select } from "../ui/dom.js";
import { bytes, noun, number, plural } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { disclosure, faint, notice, table } from "../ui/page.js";

const CHECK = "Check the file";

/** @param {Entity} entity */
export function openImport(entity) {
  const input = h("input", { type: "file", "aria-label": "File", accept: ".csv,.tsv,.txt,.json,.jsonl,.ndjson,.xlsx" });
  const [held, outcome] = [h("div"), h("div", { class: "stack", "aria-live": "polite" })];
  const matches = may(entity, "update") ? [entity.key, ...entity.unique] : [];
  const updating = matches.map((names) => [
    names.join(","),
    `Update the record with the same ${names.map(noun).join(" and ")}`,
  ]);
  const on = select([["", "Add every row as a new record"], .../** @type {[string, string][]} */ (updating)], "");
  const reading = {
    date_format: select(
      [
        ["", "As the file shows"],
        ["dmy", "Day first"],
        ["mdy", "Month first"],
      ],
      "",
    ),
    decimal: select(
      [
        ["", "As the file shows"],
        ["point", "Point: 1.5"],
        ["comma", "Comma: 1,5"],
      ],
      "",
    ),
    null_words: select(
      [
        ["", "Ask me"],
        ["null", "No value"],
        ["text", "Text"],
      ],
      "",
    ),
    encoding: h("input", { placeholder: "UTF-8" }),
    time_zone: h("input", { placeholder: "UTC" }),
    sheet: h("input", { placeholder: "The first" }),
  };
  const captions = ["Date format", "Decimal mark", "Null words, such as NULL", "Encoding", "Time zone", "Sheet"];
  const more = Object.values(reading).map((control, at) => captioned(captions[at], control));
  const options = disclosure("How to read the file", h("div", { class: "controls" }, more));
  // Counts each change of the file or an option, so that only what was checked is imported.
  let [edition, checked, approval] = [0, -1, ""];

  /** @type {File | undefined} */
  let file;

  function startOver() {
    file = input.files?.[0] ?? file;
    // Otherwise the same file, once mended, could not be chosen again.
    input.value = "";
    edition++;
    action.textContent = CHECK;
    fill(held, file && h("div", { class: "held" }, icon("file"), h("span", {}, file.name), faint(bytes(file.size))));
    fill(outcome);
  }

  async function submit() {
    const [chosen, sent] = [file, edition];
    if (!chosen) throw new Error("Choose a file first.");
    if (!(await isReadable(chosen))) throw new Error("The file has changed since you chose it. Choose it again.");
    const [dry, bar] = [checked !== sent, h("progress", { "aria-label": "Progress" })];
    const given = Object.fromEntries(Object.entries(reading).map(([name, control]) => [name, control.value.trim()]));
    const query = {
      ...given,
      name: chosen.name,
      mode: on.value ? "upsert" : "insert",
      on: on.value,
      dry_run: dry || null,
    };
    fill(outcome, bar);
    try {
      const url = withQuery(`/api/v1/entities/${entity.name}/-/import`, query);
      const result = await upload(
        url,
        chosen,
        (part) => (part < 1 ? (bar.value = part) : bar.removeAttribute("value")),
        { "Onefold-Approval": dry ? "ask" : approval },
      );
      if (!dry) {
        refreshWatchers();
        return announce(`Imported: ${counts(result)}.`, may(entity, "delete") && result);
      }
      if (sent !== edition) return false;
      [checked, approval, action.textContent] = [sent, result.approval, "Import"];
      fill(outcome, previewOf(result));
    } catch (error) {
      if (isOutdated(error)) startOver();
      fill(outcome, refusal(error));
    }
    outcome.scrollIntoView({ block: "nearest" });
    return false;
  }

  const zone = h("div", {}, dropZone(input, "CSV, TSV, JSON, JSON Lines or xlsx"), held);
  const settings = h("div", { class: "stack", oninput: startOver }, zone, captioned("Rows", on), options);
  const { action } = openDialog({
    title: `Import ${plural(noun(entity.name))}`,
    body: [settings, outcome],
    verb: CHECK,
    submit,
  });
}

/** @param {File} file */
const isReadable = (file) =>
  file
    .slice(0, 1)
    .arrayBuffer()
    .then(Boolean, () => false);

/** @param {Values} result */
const counts = ({ created, updated, unchanged }) =>
  `${number(created)} new, ${number(updated)} updated, ${number(unchanged)} unchanged`;

/** @param {Values} result */
function previewOf(result) {
  const { ignored = [], changes = [], _note } = result;
  return [
    notice("info", `The file is fine: ${counts(result)}. Nothing has been imported yet.`),
    ignored.length > 0 && notice("warning", `These columns are left out: ${ignored.join(", ")}.`),
    _note && notice("warning", _note),
    changes.length > 0 && h("div", { class: "preview" }, writesView(changes, { first: 5, planned: true })),
  ];
}

/** @param {unknown} error */
function refusal(error) {
  /** @type {Fault[]} */
  const faults = error instanceof Problem ? error.errors.filter((fault) => fault.row != null) : [];
  if (!faults.length) return notice("problem", sentence(error));
  const rows = faults.map(({ row, column, field, message }) => [row, column ?? field, message]);
  return [
    notice("problem", "Nothing was imported. Mend these rows, and choose the file again."),
    h("div", { class: "inset wrapping" }, table(["Row", "Column", "Problem"], rows)),
  ];
}
