// The application's own operations, by module.

/** @import { Operation } from "../data/types.js" */
import { ownOperations } from "../data/catalog.js";
import { operationUrl } from "../shell/urls.js";
import { h } from "../ui/dom.js";
import { words } from "../ui/format.js";
import { badge, heading } from "../ui/page.js";

export function operationsPage() {
  const sections = [...Map.groupBy(ownOperations(), ({ module }) => module)].map(([module, operations]) =>
    h(
      "section",
      { class: "module" },
      h("h2", {}, words(module)),
      h("div", { class: "tiles wide" }, operations.map(tile)),
    ),
  );
  return [heading("Operations", { about: "What this application does, beyond keeping records." }), sections];
}

/** @param {Operation} operation */
function tile(operation) {
  const { name, title, description } = operation;
  return h(
    "a",
    { class: "tile", href: operationUrl(name) },
    h("h3", {}, title),
    h("p", {}, description),
    traits(operation),
  );
}

/** @param {Operation} operation */
export const traits = ({ read_only, takes_confirm, background, outside_effects }) =>
  h("span", { class: "badges" }, [
    read_only ? badge("Reads only", "good") : takes_confirm ? badge("Destructive", "bad") : badge("Writes", "info"),
    background && badge("Runs in the background"),
    outside_effects && badge("Has outside effects", "warn"),
  ]);
