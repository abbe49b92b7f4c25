// The box that a message is typed in, with the button that sends it or stops its answer.
import { iconButton, onEnter, setIcon } from "../base/controls";
import { h } from "../base/dom";

export interface ComposerActions {
  send(text: string): void;
  stop(): void;
  configure(): void;
}

export class Composer {
  private readonly input = h("textarea", { "aria-label": "Message", placeholder: "Message", rows: 1, dir: "auto" });
  private readonly action = iconButton("send", "Send", () => (this.isBusy ? this.actions.stop() : this.send()));
  readonly element: HTMLElement;
  private isBusy = false;

  constructor(private readonly actions: ComposerActions) {
    this.action.classList.add("primary");
    this.element = h("div", "composer", this.input, iconButton("sliders", "Sampling", actions.configure), this.action);
    onEnter(this.input, () => this.send());
    this.input.addEventListener("input", () => this.fit());
    this.input.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && actions.stop());
  }

  setBusy(isBusy: boolean): void {
    if (isBusy !== this.isBusy) {
      this.isBusy = isBusy;
      setIcon(this.action, isBusy ? "stop" : "send", isBusy ? "Stop" : "Send");
    }
  }

  // Ahead of whatever has been typed since.
  restore(text: string): void {
    this.input.value = [text, this.input.value].filter(Boolean).join("\n\n");
    this.fit();
  }

  focus(): void {
    // On a phone the keyboard would cover the answer.
    if (!matchMedia("(pointer: coarse)").matches) {
      this.input.focus();
    }
  }

  private send(): void {
    const text = this.input.value;
    if (!this.isBusy && text.trim()) {
      this.input.value = "";
      this.fit();
      this.actions.send(text);
    }
  }

  private fit(): void {
    this.input.style.height = "";
    this.input.style.height = this.input.value && this.input.scrollHeight ? `${this.input.scrollHeight}px` : "";
  }
}
