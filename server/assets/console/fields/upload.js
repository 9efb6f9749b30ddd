// Uploads a file as soon as it is chosen or dropped, and gives the form its handle.

/** @import { Field } from "../data/types.js" */
/** @import { Control, Setting } from "./controls.js" */
import { sentence, upload } from "../data/api.js";
import { withQuery } from "../shell/urls.js";
import { button } from "../ui/buttons.js";
import { fill, h } from "../ui/dom.js";
import { bytes } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { faint } from "../ui/page.js";

/** @typedef {{ id: string, name: string, size: number }} Stored */

/**
 * The input covers the whole zone, so the browser handles drops.
 * @param {HTMLInputElement} input @param {string} hint
 */
export const dropZone = (input, hint) =>
  h("div", { class: "drop" }, input, icon("upload"), h("span", {}, "Choose a file, or drop one here"), faint(hint));

/** @param {Field} field @param {Setting} setting @returns {Control} */
export function uploader(field, setting) {
  const input = h("input", { type: "file", accept: field.accept?.join(",") });
  const limits = [field.accept?.join(", "), field.max_bytes && `${bytes(field.max_bytes)} at most`];
  const status = h("div", { "aria-live": "polite" });
  /** @type {Stored | null} */
  let held = null;
  let [latest, fault] = [0, ""];

  /** @param {Stored | null} file */
  function hold(file) {
    [held, fault] = [file, ""];
    latest++;
    const remove = button("Remove the file", () => hold(null), { icon: "close", look: "quiet", bare: true });
    const name = h("span", {}, file?.name);
    fill(status, file && h("div", { class: "held" }, icon("file"), name, faint(bytes(file.size)), remove));
  }

  /** @param {File} file */
  async function send(file) {
    const [turn, bar] = [++latest, h("progress", { value: 0, "aria-label": "Uploaded" })];
    fill(status, h("div", { class: "held" }, icon("file"), h("span", {}, file.name), bar));
    const place = setting.entity ? { entity: setting.entity, field: field.name } : { operation: setting.operation };
    try {
      if (file.size > (field.max_bytes ?? Infinity)) throw new Error(`It may have ${limits[1]}.`);
      const url = withQuery("/api/v1/files", { ...place, name: file.name });
      const stored = await upload(url, file, (fraction) => (bar.value = fraction));
      if (turn === latest) hold(stored);
    } catch (error) {
      if (turn !== latest) return;
      fault = `${file.name} was not uploaded. ${sentence(error)}`;
      const giveUp = button("Go on without it", () => hold(held), { look: "quiet" });
      fill(status, h("div", { class: "held" }, h("span", { class: "fault" }, fault), giveUp));
    }
  }

  input.addEventListener("change", () => {
    const file = input.files?.[0];
    const sent = file && send(file);
    if (sent) setting.awaited?.push(() => sent);
    input.value = "";
  });
  return {
    node: h("div", {}, dropZone(input, limits.filter(Boolean).join(", ")), status),
    input,
    read() {
      if (fault) throw new Error("Choose another file.");
      return held?.id ?? null;
    },
    write: (file) => hold(file ?? null),
  };
}
