// Makes, renames and deletes tenants.

/** @import { Field } from "../data/types.js" */
/** @import { Tenant } from "../data/tenants.js" */
import { askFirst, commit } from "../changes/commit.js";
import { loadTenants } from "../data/tenants.js";
import { fieldSet } from "../fields/form.js";
import { showAgain } from "../shell/router.js";
import { button, menu } from "../ui/buttons.js";
import { openDialog } from "../ui/dialog.js";
import { restart } from "./roles.js";

/** @type {Field} */
const NAME = { name: "name", type: "text", required: true };

export function createTenant() {
  const form = fieldSet([NAME], {}, { brief: true });
  const submit = () => form.submit((given) => commit("create_tenant", given).then(restart));
  openDialog({ title: "New tenant", body: form.node, verb: "Create", submit });
}

/** For its owner. @param {Tenant} tenant */
export function tenantMenu({ id: tenant_id, name }) {
  function rename() {
    const form = fieldSet([NAME], { name }, { brief: true });
    const submit = () =>
      form.submit((given) =>
        commit("rename_tenant", { tenant_id, ...given })
          .then(loadTenants)
          .then(showAgain),
      );
    openDialog({ title: `Rename ${name}`, body: form.node, verb: "Rename", submit });
  }
  function remove() {
    const warning = "All its records go with it, for every member, and not to the bin. Only an admin can undo this.";
    return askFirst(
      { title: `Delete ${name}?`, verb: "Delete", operation: "close_tenant", args: { tenant_id }, warning },
      restart,
    );
  }
  return menu(`More about ${name}`, [button("Rename the tenant", rename), button("Delete the tenant", remove)], {
    icon: "more",
    bare: true,
  });
}
