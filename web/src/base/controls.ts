// Buttons, fields and dialogs.
import { type Child, fill, h } from "./dom";
import { icon, type IconName } from "./icons";

export function button(kind: string, press: () => void, ...children: Child[]): HTMLButtonElement {
  const element = h("button", { type: "button", class: kind }, ...children);
  element.addEventListener("click", press);
  return element;
}

export function setIcon(element: HTMLElement, name: IconName, label: string): void {
  fill(element, icon(name));
  element.title = label;
  element.setAttribute("aria-label", label);
}

export function iconButton(name: IconName, label: string, press: () => void): HTMLButtonElement {
  const element = button("icon-button", press);
  setIcon(element, name, label);
  return element;
}

async function copy(text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that came over plain HTTP from another machine has only the old way.
    const supply = (event: ClipboardEvent) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", supply);
    return copied;
  }
}

export function copyButton(label: string, text: () => string): HTMLButtonElement {
  const element = iconButton("copy", label, async () => {
    const copied = await copy(text());
    setIcon(element, copied ? "check" : "close", copied ? "Copied" : "The browser refused to copy");
    setTimeout(() => setIcon(element, "copy", label), 1500);
  });
  return element;
}

export function download(name: string, content: Blob): void {
  const address = URL.createObjectURL(content);
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

export function field(label: string, input: HTMLElement, hint?: string): HTMLElement {
  return h("label", "field", h("span", {}, label), input, hint && h("small", {}, hint));
}

// Shows a modal form, unless one is open. `accept` runs once every field is valid.
export function openDialog(title: string, action: string, accept: () => void, ...content: Child[]): void {
  if (document.querySelector("dialog[open]")) {
    return;
  }
  const dialog = h("dialog", { "aria-label": title });
  const cancel = button("button", () => dialog.close(), "Cancel");
  const buttons = h("div", "buttons", cancel, h("button", "button primary", action));
  const form = h("form", {}, h("h2", {}, title), ...content, buttons);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    dialog.close();
    accept();
  });
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(fill(dialog, form));
  dialog.showModal();
}

// Enter also ends an input method's composition. Safari reports that one with the key code alone.
export function onEnter(input: HTMLTextAreaElement, act: () => void): void {
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229) {
      event.preventDefault();
      act();
    }
  });
}
