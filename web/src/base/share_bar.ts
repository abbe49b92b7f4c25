// A whole as a bar of its parts, and the key to their colours.
import { h, styled } from "./dom";
import { percent, ratio, sum } from "./format";

export interface Kind {
  label: string;
  tone: string; // the class that gives its colour
}

export interface Part extends Kind {
  amount: number;
}

type Format = (amount: number) => string;

export function describeParts(parts: Part[], format: Format): string {
  const total = sum(parts, (part) => part.amount);
  return parts.map((part) => `${part.label} ${format(part.amount)} (${percent(ratio(part.amount, total))})`).join(", ");
}

// The style sheet hides a percentage that has no room.
export function shareBar(name: string, parts: Part[], format: Format): HTMLElement {
  const total = sum(parts, (part) => part.amount);
  const segment = (part: Part) => {
    const share = part.amount / total;
    const attributes = { class: `segment ${part.tone}`, title: `${part.label}: ${format(part.amount)}` };
    return styled(h("div", attributes, h("span", {}, percent(share))), { "flex-grow": 1000 * share });
  };
  const attributes = { class: "share-bar", role: "img", "aria-label": `${name}: ${describeParts(parts, format)}` };
  return h("div", attributes, ...parts.filter((part) => part.amount > 0).map(segment));
}

export function swatch(kind: Kind): HTMLElement {
  return h("span", "key", h("i", `swatch ${kind.tone}`), kind.label);
}

export function legend(kinds: readonly Kind[]): HTMLElement {
  return h("ul", { class: "legend", "aria-label": "Legend" }, ...kinds.map((kind) => h("li", {}, swatch(kind))));
}

export function amounts(parts: Part[], format: Format): HTMLElement {
  const row = (part: Part) => h("div", {}, h("dt", {}, swatch(part)), h("dd", {}, format(part.amount)));
  return h("dl", "amounts", ...parts.map(row));
}

export function progressBar(label: string, done: number, total: number): HTMLElement {
  return h("progress", { "aria-label": label, value: done, max: Math.max(total, 1) });
}
