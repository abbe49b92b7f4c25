// The Chat page: joins the conversations, their answers under way, and the parts that show them.
import type { Connection } from "../base/connection";
import { iconButton, openDialog } from "../base/controls";
import { h, setText } from "../base/dom";
import { counted } from "../base/format";
import type { View } from "../shell/view";
import { Answer } from "./answer";
import { Composer } from "./composer";
import { type Conversation, Conversations, type Message, newConversation, titleOf } from "./conversations";
import { Sampling } from "./sampling";
import { Sidebar } from "./sidebar";
import { Strip } from "./strip";
import { Thread } from "./thread";
import { welcome } from "./welcome";

// The page shares the processor with the engine, so it redraws an answer seldom, and more seldom if that is slow.
const leastRedrawMs = 100;
const restPerRedraw = 20;

const unsavedWarning =
  "This browser's storage is full or switched off, so the latest messages last only while this tab is open. " +
  "Delete old conversations, or download them all from the list.";

export class ChatView implements View {
  readonly element: HTMLElement;
  private readonly conversations = new Conversations(() => this.show());
  private readonly answers = new Map<Conversation, Answer>();
  private readonly sampling = new Sampling();
  private current = this.conversations.newestFirst()[0] ?? newConversation();
  private redraw?: number;
  private redrawMs = leastRedrawMs;

  private readonly title = h("h1");
  private readonly listSwitch = iconButton("list", "Conversations", () => this.showList(!this.showsList));
  private readonly failure = h("p", { class: "notice error", role: "alert" });
  private readonly warning = h("p", { class: "notice", role: "status" });
  private readonly speech = h("p", { class: "unseen", "aria-live": "polite" });
  private readonly thread: Thread;
  private readonly strip: Strip;
  private readonly sidebar = new Sidebar(this.conversations, {
    open: (conversation) => this.open(conversation),
    remove: (conversation) => this.remove(conversation),
  });
  private readonly composer = new Composer({
    send: (text) => void this.send(text),
    stop: () => this.answers.get(this.current)?.stop(),
    configure: () => this.sampling.edit(),
  });

  constructor(private readonly connection: Connection) {
    this.strip = new Strip(connection);
    this.thread = new Thread(welcome(connection, (text) => void this.send(text)), {
      resend: (index, text) => this.rewrite(index, "Delete and resend", () => void this.resend(index, text)),
      regenerate: (index) => this.rewrite(index, "Delete and regenerate", () => void this.regenerate(index)),
    });
    const dock = h("div", "dock", this.warning, this.failure, this.composer.element, this.speech);
    const head = h("header", "chat-head", this.listSwitch, this.title);
    const talk = h("div", "talk", this.thread.element, dock);
    this.element = h("div", "chat", head, this.sidebar.element, talk, this.strip.element);
    this.showList(false);
    document.addEventListener("visibilitychange", () => this.showThread());
    addEventListener("pagehide", () => [...this.answers.keys()].forEach((each) => this.conversations.save(each)));
    addEventListener("beforeunload", (event) => this.conversations.refused.size > 0 && event.preventDefault());
  }

  setActive(active: boolean): void {
    this.strip.setActive(active);
    if (active) {
      this.show();
      this.thread.scrollToEnd();
    }
  }

  private get showsList(): boolean {
    return this.element.classList.contains("listing");
  }

  // On a narrow screen the list takes the conversation's place.
  private showList(shows: boolean): void {
    this.element.classList.toggle("listing", shows);
    this.listSwitch.setAttribute("aria-expanded", String(shows));
  }

  private open(conversation: Conversation): void {
    this.current = conversation;
    setText(this.failure, "");
    this.showList(false);
    this.show();
    this.thread.scrollToEnd();
    this.composer.focus();
  }

  private remove(conversation: Conversation): void {
    this.answers.get(conversation)?.stop();
    this.answers.delete(conversation);
    this.conversations.remove(conversation);
    this.current = conversation === this.current ? newConversation() : this.current;
    this.show();
    this.composer.focus();
  }

  private async send(content: string): Promise<void> {
    if (!(await this.ask([...this.current.messages, { role: "user", content }]))) {
      this.composer.restore(content);
    }
  }

  // Rewriting the turn of message `index` deletes the turns after it, so the user is asked if there are any.
  private rewrite(index: number, action: string, proceed: () => void): void {
    const later = this.current.messages.slice(index + 1).filter((message) => message.role === "user");
    if (later.length === 0) {
      proceed();
    } else {
      const warning = h("p", {}, "The conversation goes on from here instead. This cannot be undone.");
      openDialog(`Delete ${counted(later.length, "later turn")}?`, action, proceed, warning);
    }
  }

  private async regenerate(index: number): Promise<void> {
    await this.ask(this.current.messages.slice(0, index));
  }

  private async resend(index: number, content: string): Promise<void> {
    const conversation = this.current;
    const original = conversation.messages[index];
    if (await this.ask([...conversation.messages.slice(0, index), { role: "user", content }])) {
      return;
    }
    if (original && conversation === this.current) {
      this.thread.edit(original, content);
    } else {
      this.composer.restore(content);
    }
  }

  // Makes `history` the conversation and answers it. False if that failed before a word came: all is then as before.
  private async ask(history: Message[]): Promise<boolean> {
    const conversation = this.current;
    if (this.answers.has(conversation)) {
      return false;
    }
    const before = conversation.messages;
    const answer = new Answer();
    conversation.messages = [...history, answer.message];
    this.answers.set(conversation, answer);
    this.conversations.save(conversation);
    this.conversations.hold(conversation);
    this.open(conversation);

    await answer.receive(this.connection, this.sampling.request(history), () => this.redrawSoon());
    const isRefused = Boolean(answer.message.error) && !answer.hasBegun;
    if (this.answers.delete(conversation)) {
      conversation.messages = isRefused ? before : conversation.messages;
      this.conversations.save(conversation);
      if (conversation.messages.length === 0) {
        this.conversations.remove(conversation);
      }
    }
    setText(this.failure, (isRefused && answer.message.error) || "");
    setText(this.speech, isRefused ? "" : answer.message.error ?? answer.message.content);
    this.show();
    this.strip.refresh();
    return !isRefused;
  }

  private show(): void {
    setText(this.title, titleOf(this.current));
    setText(this.warning, this.conversations.refused.size > 0 ? unsavedWarning : "");
    this.sidebar.show(this.current);
    this.composer.setBusy(this.answers.has(this.current));
    this.showThread();
  }

  private showThread(): void {
    if (!this.element.hidden) {
      this.thread.show(this.current.messages, this.answers.get(this.current));
    }
  }

  private redrawSoon(): void {
    if (this.redraw === undefined && !document.hidden) {
      this.redraw = setTimeout(() => {
        const startMs = performance.now();
        this.showThread();
        this.redrawMs = Math.min(2000, Math.max(leastRedrawMs, restPerRedraw * (performance.now() - startMs)));
        this.redraw = undefined;
      }, this.redrawMs);
    }
  }
}
