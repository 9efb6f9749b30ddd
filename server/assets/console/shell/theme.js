// Light or dark: as the system says, unless the person has chosen.

import { h } from "../ui/dom.js";

const STORED = "onefold.theme";
const THEMES = { system: "System theme", light: "Light", dark: "Dark" };

const chosen = () => localStorage.getItem(STORED) ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = chosen();
}

export function themeChoices() {
  return Object.entries(THEMES).map(([theme, text]) => {
    function onchange() {
      localStorage.setItem(STORED, theme);
      applyTheme();
    }
    return h("label", {}, h("input", { type: "radio", name: "theme", checked: theme === chosen(), onchange }), text);
  });
}
