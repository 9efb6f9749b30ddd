// The views that a person keeps of an entity's table: a search, a filter, an order and columns under a name.

/** @import { Entity } from "../data/types.js" */
import { request } from "../data/api.js";
import { fieldSet } from "../fields/form.js";
import { listUrl } from "../shell/urls.js";
import { button, linkButton, menu } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { region } from "../ui/region.js";
import { toast } from "../ui/toast.js";
import { columnsOf } from "./columns.js";

/** @param {Entity} entity */
export function viewMenu(entity) {
  const path = `/console/api/views/${entity.name}`;
  /** @type {string[]} */
  let names = [];
  /** @param {string} name @param {string} [query] Without one the view goes. */
  async function store(name, query) {
    if (query && names.includes(name.trim()) && !confirm(`Replace your view “${name}”?`)) return;
    await request(path, { body: { name, query } });
    toast(query ? `“${name}” is kept under Views.` : `“${name}” is removed.`);
    await list.reload();
  }

  const list = region(async () => {
    /** @type {{ views: { name: string, query: string }[] }} */
    const { views } = await request(path);
    names = views.map(({ name }) => name);
    return views.map(({ name, query }) =>
      h(
        "div",
        { class: "saved-view" },
        linkButton(name, `${listUrl(entity.name)}?${query}`),
        button(`Remove ${name}`, () => store(name), { icon: "close", bare: true }),
      ),
    );
  });

  function keep() {
    const query = new URLSearchParams(location.search);
    query.delete("cursor");
    query.set(
      "columns",
      columnsOf(entity)
        .map(({ name }) => name)
        .join(","),
    );
    const description = "It keeps the search, the filters, the order and the columns. Only you see it.";
    const form = fieldSet([{ name: "name", type: "text", required: true, description }], {}, { brief: true });
    const submit = () => form.submit(({ name }) => store(name, String(query)));
    openDialog({ title: "Keep this view", body: form.node, verb: "Keep", submit });
  }
  return { node: menu("Views", [list.node, button("Keep this view", keep, { icon: "plus" })]), loaded: list.loaded };
}
