// A user's message, which can be edited, and a model's, which can grow.
import type { PromptProgress } from "../base/api";
import { button, copyButton, iconButton, onEnter } from "../base/controls";
import { fill, h, setText } from "../base/dom";
import { count, counted, duration, figure } from "../base/format";
import { progressBar } from "../base/share_bar";
import { decodeSpeed } from "../profiling/phases";
import type { Answer } from "./answer";
import type { Message } from "./conversations";
import { Markdown } from "./markdown";

const endings: Record<string, string> = { stopped: "Stopped", length: "Cut off at the token limit" };

export class UserMessage {
  readonly element = h("article", { class: "message user", "aria-label": "You" });

  constructor(private readonly message: Message, private readonly resend: (text: string) => void) {
    this.showText();
  }

  edit(text: string): void {
    const input = h("textarea", { "aria-label": "Edit your message", rows: 3 }, text);
    const send = () => input.value.trim() && this.resend(input.value);
    const cancel = () => this.showText().focus();
    onEnter(input, send);
    input.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && cancel());
    const warning = h("span", "note", "This replaces all that follows.");
    const buttons = [button("button", cancel, "Cancel"), button("button primary", send, "Resend")];
    fill(this.element, h("div", "editor", input, h("div", "buttons", warning, ...buttons)));
    input.focus();
    input.setSelectionRange(text.length, text.length);
  }

  private showText(): HTMLElement {
    const { content } = this.message;
    const edit = iconButton("edit", "Edit", () => this.edit(content));
    edit.classList.add("rewrites");
    const actions = h("footer", {}, copyButton("Copy message", () => content), edit);
    fill(this.element, actions, h("div", { class: "bubble plain", dir: "auto" }, content));
    return edit;
  }
}

function prefill(progress?: PromptProgress): HTMLElement {
  if (!progress) {
    return h("div", "prefill", "Waiting for the server");
  }
  const { processed, total, cache } = progress;
  const cached = cache > 0 ? `, ${count(cache)} from the cache` : "";
  const text = `Reading the prompt: ${count(processed)} of ${counted(total, "token")}${cached}`;
  return h("div", "prefill", text, progressBar("Prefill", processed, total));
}

function figures({ profile, ending }: Message): HTMLElement {
  const speed = profile && decodeSpeed(profile);
  const facts = [
    speed ? `${figure(speed)} tokens/s` : undefined,
    profile && counted(profile.completion_tokens, "token"),
    profile && `first in ${duration(profile.prefill_s)}`,
    profile?.cached_tokens ? `${count(profile.cached_tokens)} cached` : undefined,
    profile?.experts_traded ? `inexact: ${counted(profile.experts_traded, "expert")} traded` : undefined,
    endings[ending ?? ""],
  ];
  const unbroken = facts.flatMap((fact) => (fact ? [fact.replace(/ /g, "\u00a0")] : []));
  return h("span", "figures", unbroken.join(" · "));
}

export class ModelMessage {
  private readonly summary = h("summary");
  private readonly reasoning = new Markdown();
  private readonly fold = h("details", "reasoning", this.summary, this.reasoning.element);
  private readonly content = new Markdown();
  private readonly tail = h("div");
  readonly element = h(
    "article",
    { class: "message model", "aria-label": "Model" },
    this.fold,
    this.content.element,
    this.tail,
  );

  constructor(private readonly message: Message, private readonly regenerate: () => void) {
    this.fold.addEventListener("toggle", () => this.showReasoning());
  }

  // `answer` is given while the message is still arriving.
  update(answer?: Answer): void {
    const { message } = this;
    this.element.setAttribute("aria-busy", String(Boolean(answer)));
    this.fold.hidden = !message.reasoning;
    setText(this.summary, answer && !message.content ? "Reasoning…" : "Reasoning");
    this.showReasoning();
    this.content.show(message.content);
    if (answer) {
      fill(this.tail, !answer.hasBegun && prefill(answer.progress));
      return;
    }
    const redo = iconButton("redo", "Regenerate", this.regenerate);
    redo.classList.add("rewrites");
    const footer = h("footer", {}, copyButton("Copy answer", () => message.content), redo, figures(message));
    fill(this.tail, message.error && h("p", "notice error", message.error), footer);
  }

  // Folded reasoning costs nothing, however long it runs.
  private showReasoning(): void {
    if (this.fold.open) {
      this.reasoning.show(this.message.reasoning ?? "");
    }
  }
}
