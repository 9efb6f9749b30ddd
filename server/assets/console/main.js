// Starts the console: asks the server what this person may use, draws the frame and shows the page of the URL.

import { loadCatalog } from "./data/catalog.js";
import { followEvents } from "./data/events.js";
import { followTenants, loadTenants } from "./data/tenants.js";
import { frame } from "./shell/frame.js";
import { startRouter } from "./shell/router.js";
import { routes } from "./shell/routes.js";
import { followSession } from "./shell/session.js";
import { applyTheme } from "./shell/theme.js";
import { h } from "./ui/dom.js";
import { failure } from "./ui/page.js";

applyTheme();
try {
  await loadCatalog();
  await loadTenants();
  const main = h("main", { id: "main", tabindex: -1 });
  document.body.append(...frame(main));
  startRouter(main, routes());
  followSession();
  followTenants();
  followEvents();
} catch (error) {
  document.body.replaceChildren(
    h(
      "main",
      {},
      failure(error, () => location.reload()),
    ),
  );
}
