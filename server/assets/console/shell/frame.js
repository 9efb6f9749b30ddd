// What surrounds every page: the sidebar, the bar that opens it on a phone, and the keyboard's shortcuts.

import { assistantPanel } from "../assistant/panel.js";
import { proof } from "../data/api.js";
import { boot } from "../data/catalog.js";
import { chooseTenant, chosenTenant, tenancy, tenants } from "../data/tenants.js";
import { waitingCounts } from "../proposals/inbox.js";
import { button, linkButton, menu, submitButton } from "../ui/buttons.js";
import { fill, h, select } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { toasts } from "../ui/toast.js";
import { destinations } from "./destinations.js";
import { openPalette } from "./palette.js";
import { mayLeave, navigation, showAgain } from "./router.js";
import { themeChoices } from "./theme.js";
import { pathOf } from "./urls.js";

/** @param {HTMLElement} main */
export function frame(main) {
  const assistant = boot.assistant && assistantPanel(boot.assistant.model);
  const jump = button("Go to…", openPalette, { icon: "search" });
  jump.append(h("kbd", { "aria-hidden": "true" }, /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘ K" : "Ctrl K"));
  const ask = assistant && button("Assistant", assistant.toggle, { icon: "assistant" });
  const top = h("div", { class: "sidebar-top" }, brand(), tenantSwitch(), jump, ask);
  const [inSidebar, inBar] = waitingCounts();
  const sidebar = h("div", { class: "sidebar" }, top, links(inSidebar), accountMenu());

  const opener = button("Menu", () => setOpen(opener.ariaExpanded !== "true"), { icon: "menu", bare: true });
  /** @param {boolean} open */
  function setOpen(open) {
    opener.ariaExpanded = String(open);
    document.body.classList.toggle("menu-open", open);
  }
  navigation.addEventListener("leave", () => setOpen(false));
  ask?.addEventListener("click", () => setOpen(false));
  document.addEventListener("keydown", (event) => {
    const onTop = opener.ariaExpanded === "true" && !document.querySelector(":popover-open, dialog[open]");
    if (event.key !== "Escape" || !onTop) return onShortcut(event);
    setOpen(false);
    opener.focus();
  });

  const skip = h("button", { class: "button skip", onclick: () => main.focus() }, "Skip to the page");
  const inbox = h(
    "a",
    { class: "button quiet inbox", href: "/console/proposals", title: "Approvals" },
    icon("inbox"),
    inBar,
  );
  const bar = h("header", { class: "topbar" }, opener, brand(), inbox);
  return [skip, bar, sidebar, main, ...(assistant ? [assistant.node] : []), toasts];
}

function brand() {
  const logo = h("img", { src: "/console/assets/icon.svg", alt: "", width: 24, height: 24 });
  return h("a", { class: "brand", href: "/console" }, logo, h("span", {}, boot.application));
}

function tenantSwitch() {
  const holder = h("div", { class: "tenant-switch" });
  function draw() {
    const options = tenants.map(({ id, name }) => /** @type {[string, string]} */ ([id, name]));
    const choice = select([["", "All tenants"], ...options], chosenTenant()?.id, { "aria-label": "Tenant" });
    choice.addEventListener("change", () => {
      if (!mayLeave()) return draw();
      chooseTenant(choice.value);
      void showAgain();
    });
    fill(holder, tenants.length > 1 && choice);
  }
  tenancy.addEventListener("change", draw);
  draw();
  return holder;
}

/** @param {HTMLElement} waiting */
function links(waiting) {
  const nav = h("nav", { "aria-label": "Pages" });
  for (const { title, places } of destinations()) {
    if (title) nav.append(h("h2", {}, title));
    for (const { text, href, icon: name, entity } of places) {
      const link = h("a", { href }, icon(name), h("span", {}, text), href === "/console/proposals" && waiting);
      const own = new RegExp(entity ? `^/console/(records|charts|new)/${entity}(/|$)` : `^${href}(/|$)`);
      navigation.addEventListener("leave", () => {
        const current = href === "/console" ? /^\/console\/?$/.test(pathOf()) : own.test(pathOf());
        link.ariaCurrent = current ? "page" : null;
        if (current) link.scrollIntoView({ block: "nearest" });
      });
      nav.append(link);
    }
  }
  return nav;
}

function accountMenu() {
  const posted = Object.entries({ csrf: proof(), next: "/console" });
  const hidden = posted.map(([name, value]) => h("input", { type: "hidden", name, value }));
  const signOut = h("form", { method: "post", action: "/oauth/sign-out" }, hidden, submitButton("Sign out", {}));
  const items = [
    themeChoices(),
    h("hr"),
    linkButton("Account", "/account"),
    linkButton("API reference", "/docs"),
    signOut,
  ];
  return h("div", { class: "account" }, menu(boot.user.email, items, { icon: "person", look: "quiet" }));
}

/** @param {KeyboardEvent} event */
function onShortcut(event) {
  if (document.querySelector("dialog[open]")) return;
  const typing = event.target instanceof Element && event.target.matches("input, textarea, select");
  const search = document.querySelector("main input[type=search]");
  if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    openPalette();
  } else if (event.key === "/" && !typing && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
}
