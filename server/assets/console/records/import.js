// Imports a file in two steps: a dry run that shows what would happen, then the import itself.

/** @import { Entity, Fault, Values } from "../data/types.js" */
import { announce, isOutdated } from "../changes/commit.js";
import { writesView } from "../changes/writes.js";
import { idempotencyKey, Problem, sentence, untilAnswered, upload } from "../data/api.js";
import { may } from "../data/catalog.js";
import { refreshWatchers } from "../data/events.js";
import { dropZone } from "../fields/upload.js";
import { withQuery } from "../shell/urls.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { captioned, fill, h, select } from "../ui/dom.js";
import { bytes, noun, number, plural } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { faint, notice, table } from "../ui/page.js";
import { readingOptions } from "./import-options.js";
import { sampleView } from "./import-sample.js";

const CHECK = "Check the file";
const ENDINGS = ".csv,.tsv,.txt,.json,.jsonl,.ndjson,.xlsx,.xls,.ods";

/** @param {Entity} entity */
export function openImport(entity) {
  const input = h("input", { type: "file", "aria-label": "File", accept: ENDINGS });
  const [held, sample, outcome] = [h("div"), h("div"), h("div", { class: "stack", "aria-live": "polite" })];
  const matches = may(entity, "update") ? [entity.key, ...entity.unique].map((names) => names.join(",")) : [];
  /** @param {string} names */
  const updating = (names) => `Update the record with the same ${names.split(",").map(noun).join(" and ")}`;
  /** @type {[string, string][]} */
  const updates = matches.map((names) => [names, updating(names)]);
  const on = select([["", "Add every row as a new record"], ...updates], "");
  const reading = readingOptions(checkAgain);
  /** The field that the person has chosen for a column, or nothing to leave it out. @type {Map<string, string>} */
  const mapping = new Map();
  // Counts each change of the file or an option, so that only what was checked is imported.
  let [edition, checked, approval, isRecognised] = [0, -1, "", false];
  let [key, isImporting] = ["", false];

  /** @type {File | undefined} */
  let file;

  function takeFile() {
    const chosen = input.files?.[0];
    if (!chosen) return;
    // What was said of another file does not hold for this one.
    if (file && chosen.name !== file.name) {
      mapping.clear();
      reading.clear();
      if (isRecognised) [on.value, isRecognised] = ["", false];
    }
    file = chosen;
    // Otherwise the same file, once mended, could not be chosen again.
    input.value = "";
    fill(held, h("div", { class: "held" }, icon("file"), h("span", {}, file.name), faint(bytes(file.size))));
    fill(sample);
  }

  function startOver() {
    takeFile();
    edition++;
    action.textContent = CHECK;
    fill(outcome);
  }

  function checkAgain() {
    startOver();
    action.form?.requestSubmit();
  }

  /** @param {string} column @param {string} field */
  function remap(column, field) {
    mapping.set(column, field);
    checkAgain();
  }

  /** @param {File} chosen @param {boolean} dry */
  function send(chosen, dry) {
    const bar = h("progress", { "aria-label": "Progress" });
    const query = {
      ...reading.values(),
      map: JSON.stringify(Object.fromEntries([...mapping].filter(([, field]) => field))),
      skip: JSON.stringify([...mapping.keys()].filter((column) => !mapping.get(column))),
      name: chosen.name,
      mode: on.value ? "upsert" : "insert",
      on: on.value,
      dry_run: dry || null,
    };
    fill(outcome, bar);
    isImporting = !dry;
    const post = () =>
      upload(
        withQuery(`/api/v1/entities/${entity.name}/-/import`, query),
        chosen,
        (part) => (part < 1 ? (bar.value = part) : bar.removeAttribute("value")),
        dry ? { "Onefold-Approval": "ask" } : { "Onefold-Approval": approval, "Idempotency-Key": key },
      );
    return dry ? post() : untilAnswered(post);
  }

  /** The key by which the refused rows would be updates. @param {Values} refusal */
  const clash = (refusal) => matches.find((names) => names === refusal.on?.join(","));

  /** @param {Values} refusal */
  function offerToUpdate(refusal) {
    const names = clash(refusal);
    if (!names) return null;
    const update = () => {
      on.value = names;
      checkAgain();
    };
    return h("div", { class: "choice" }, button(updating(names), update));
  }

  /** @returns {Promise<unknown>} */
  async function submit() {
    const [chosen, sent, dry] = [file, edition, checked !== edition];
    if (!chosen) throw new Error("Choose a file first.");
    if (!(await isReadable(chosen))) throw new Error("The file has changed since you chose it. Choose it again.");
    try {
      const result = await send(chosen, dry);
      if (!dry) {
        refreshWatchers();
        return announce(`Imported: ${counts(result)}.`, may(entity, "delete") && result);
      }
      if (sent !== edition) return await submit();
      [checked, approval, key, action.textContent] = [sent, result.approval, idempotencyKey(), "Import"];
      fill(sample, sampleView(result.sample, remap));
      fill(outcome, previewOf(result, isRecognised && Boolean(on.value)));
    } catch (error) {
      if (dry && sent !== edition) return submit();
      if (!dry && !dialog.open) throw error;
      if (isOutdated(error)) startOver();
      const refusal = error instanceof Problem ? error.others : {};
      // Only an export has the versions of its records.
      const isExport = refusal.sample?.columns.some((/** @type {Values} */ column) => column.field === "version");
      if (isExport && !isRecognised && clash(refusal)) {
        [on.value, isRecognised] = [entity.key.join(","), true];
        return submit();
      }
      if (dry) fill(sample, sampleView(refusal.sample, remap));
      fill(outcome, refusalView(error, reading.question(refusal) ?? offerToUpdate(refusal)));
    }
    outcome.firstElementChild?.scrollIntoView({ block: "nearest" });
    return false;
  }

  const zone = h("div", {}, dropZone(input, "CSV, TSV, JSON, JSON Lines, or a workbook"), held);
  const settings = h("div", { class: "stack", oninput: startOver }, zone, captioned("Rows", on), reading.view);
  const { action, dialog } = openDialog({
    title: `Import ${plural(noun(entity.name))}`,
    body: [settings, sample, outcome],
    verb: CHECK,
    submit,
    stop: () => !isImporting,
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

/** @param {Values} result @param {boolean} isExport */
function previewOf(result, isExport) {
  const { ignored = [], changes = [], more_changes: more, _note } = result;
  return [
    notice("info", `The file is fine: ${counts(result)}. Nothing has been imported yet.`),
    isExport && notice("info", "This file is an export, so its rows update the records that they came from."),
    ignored.length > 0 && notice("warning", `These columns are left out: ${ignored.join(", ")}.`),
    _note && notice("warning", _note),
    changes.length > 0 && h("div", { class: "preview" }, writesView(changes, { first: 5, planned: true })),
    more && faint(`These are the first ${number(changes.length)} of ${number(changes.length + more)} changes.`),
  ];
}

/** @param {unknown} error @param {HTMLElement | null} choice What would settle it. */
function refusalView(error, choice) {
  /** @type {Fault[]} */
  const faults = error instanceof Problem ? error.errors.filter((fault) => fault.row != null) : [];
  if (!(error instanceof Problem) || !faults.length) return [notice("problem", sentence(error)), choice];
  const { more_errors: more, unchecked } = error.others;
  const rows = faults.map(({ row, column, field, message }) => [row, column ?? field, message]);
  const cure = choice ? "Choose how to go on." : "Mend these rows, and choose the file again.";
  return [
    notice("problem", `Nothing was imported. ${cure}`),
    choice,
    h("div", { class: "inset wrapping" }, table(["Row", "Column", "Problem"], rows)),
    more && faint(`${number(more)} more ${more === 1 ? "row has" : "rows have"} problems.`),
    unchecked && faint("The rest of the file was not checked."),
  ];
}
