// Dark or light: as the system has it, unless the user has switched to the other.
import { iconButton, setIcon } from "../base/controls";
import { load, save } from "../base/storage";

const record = "sluice.theme";

// Sets the theme at once, and returns its switch. Each change is announced on the document as "theme".
export function startTheme(): HTMLElement {
  const system = matchMedia("(prefers-color-scheme: dark)");
  let choice = load(record)?.dark;
  const isDark = () => (typeof choice === "boolean" ? choice : system.matches);
  const toggle = iconButton("moon", "", () => {
    choice = isDark() === system.matches ? !system.matches : null;
    save(record, { dark: choice });
    apply();
  });
  function apply() {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    setIcon(toggle, isDark() ? "sun" : "moon", `Switch to the ${isDark() ? "light" : "dark"} theme`);
    document.dispatchEvent(new Event("theme"));
  }
  system.addEventListener("change", apply);
  apply();
  return toggle;
}
