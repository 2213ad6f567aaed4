// The page's light or dark theme. It follows the system's until the user switches it.

import { button } from "./dom.js";
import { state, update, watch } from "./state.js";

export function startTheme() {
  const apply = () => {
    document.documentElement.dataset.theme = state.theme;
  };
  watch(["theme"], apply);
  apply();
}

export function themeButton() {
  return button("◐", switchTheme, { title: "Light or dark", "aria-label": "Switch between light and dark" });
}

function switchTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const isDark = (state.theme || systemTheme) === "dark";
  update({ theme: isDark ? "light" : "dark" }, { replace: true });
}
