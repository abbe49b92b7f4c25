// The messages of one conversation. It follows a growing answer only while the reader is at the bottom.
import { iconButton } from "../base/controls";
import { fill, h } from "../base/dom";
import type { Answer } from "./answer";
import type { Message } from "./conversations";
import { ModelMessage, UserMessage } from "./messages";

const slackPx = 8;

export interface ThreadActions {
  resend(index: number, text: string): void;
  regenerate(index: number): void;
}

export class Thread {
  private readonly list = h("div", "messages");
  private readonly scroller = h("div", { class: "scroller", tabindex: 0, role: "group", "aria-label": "Messages" });
  private readonly jump = iconButton("down", "Go to the end", () => this.scrollToEnd());
  readonly element = h("div", "thread", fill(this.scroller, this.list), this.jump);
  private views = new Map<Message, UserMessage | ModelMessage>();
  private growing?: Message;

  constructor(private readonly welcome: HTMLElement, private readonly actions: ThreadActions) {
    this.jump.hidden = true;
    this.scroller.addEventListener("scroll", () => (this.jump.hidden = this.isAtEnd()), { passive: true });
  }

  show(messages: Message[], answer?: Answer): void {
    const follows = this.isAtEnd();
    const views = new Map(messages.map((message, at) => [message, this.views.get(message) ?? this.make(message, at)]));
    for (const [message, view] of views) {
      const hasChanged = !this.views.has(message) || message === this.growing || message === answer?.message;
      if (view instanceof ModelMessage && hasChanged) {
        view.update(message === answer?.message ? answer : undefined);
      }
    }
    this.views = views;
    this.growing = answer?.message;
    this.place(messages.length > 0 ? [...views.values()].map((view) => view.element) : [this.welcome]);
    this.list.classList.toggle("busy", Boolean(answer));
    if (follows && messages.length > 0) {
      this.scrollToEnd();
    }
    this.jump.hidden = messages.length === 0 || this.isAtEnd();
  }

  edit(message: Message, text: string): void {
    const view = this.views.get(message);
    if (view instanceof UserMessage) {
      view.edit(text);
    }
  }

  scrollToEnd(): void {
    this.scroller.scrollTop = this.views.size > 0 ? this.scroller.scrollHeight : 0;
  }

  private make(message: Message, index: number): UserMessage | ModelMessage {
    return message.role === "user"
      ? new UserMessage(message, (text) => this.actions.resend(index, text))
      : new ModelMessage(message, () => this.actions.regenerate(index));
  }

  // Elements that stay are not touched, so they keep the focus and the selection.
  private place(elements: HTMLElement[]): void {
    const present = [...this.list.children];
    const firstChange = present.findIndex((element, at) => element !== elements[at]);
    const kept = firstChange < 0 ? present.length : firstChange;
    present.slice(kept).forEach((element) => element.remove());
    this.list.append(...elements.slice(kept));
  }

  private isAtEnd(): boolean {
    return this.scroller.scrollHeight - this.scroller.scrollTop - this.scroller.clientHeight <= slackPx;
  }
}
