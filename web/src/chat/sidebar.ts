// The list of saved conversations, and what the user must know about their storage.
import { button, download, iconButton, openDialog } from "../base/controls";
import { fill, h } from "../base/dom";
import { counted } from "../base/format";
import { icon } from "../base/icons";
import { type Conversation, type Conversations, newConversation, titleOf } from "./conversations";

export interface SidebarActions {
  open(conversation: Conversation): void;
  remove(conversation: Conversation): void;
}

export class Sidebar {
  private readonly list = h("ul");
  private readonly footnote = h("p", "note");
  readonly element: HTMLElement;

  constructor(private readonly conversations: Conversations, private readonly actions: SidebarActions) {
    const start = button("button", () => actions.open(newConversation()), icon("plus"), "New chat");
    const save = () => download("sluice-chats.json", new Blob([JSON.stringify(conversations.newestFirst(), null, 2)]));
    const footer = h("div", "sidebar-foot", this.footnote, iconButton("download", "Download all conversations", save));
    this.element = h("nav", { class: "sidebar", "aria-label": "Conversations" }, start, this.list, footer);
  }

  show(current: Conversation): void {
    const focused = [...this.list.querySelectorAll("button")].findIndex((each) => each === document.activeElement);
    fill(this.list, ...this.conversations.newestFirst().map((each) => this.entry(each, each === current)));
    this.list.querySelectorAll("button")[focused]?.focus();
    const { unreadable } = this.conversations;
    const warning = `${counted(unreadable, "conversation")} cannot be read: damaged, or from a newer Sluice.`;
    fill(this.footnote, unreadable > 0 ? `${warning} Nothing was deleted.` : "Saved in this browser only.");
  }

  private entry(conversation: Conversation, isCurrent: boolean): HTMLElement {
    const title = titleOf(conversation);
    const open = button("title", () => this.actions.open(conversation), title);
    open.setAttribute("aria-current", String(isCurrent));
    const confirm = () =>
      openDialog("Delete this conversation?", "Delete", () => this.actions.remove(conversation), h("p", {}, title));
    return h("li", {}, open, iconButton("trash", `Delete “${title}”`, confirm));
  }
}
