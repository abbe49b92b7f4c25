// The saved conversations. Each has a record of its own, so that damage to one, or a write from another tab, costs no
// other. A record that cannot be read is left as it is.
import type { Profile } from "../base/api";
import { erase, isFields, load, save, storedKeys } from "../base/storage";

const prefix = "sluice.conversation.";

export interface Message {
  role: "user" | "assistant";
  content: string;
  reasoning?: string;
  ending?: string; // the finish reason, or "stopped"
  error?: string;
  profile?: Profile;
}

export interface Conversation {
  id: string;
  revision: string; // of the record that this was read from or saved as; empty if none
  updated: number; // Unix milliseconds
  messages: Message[];
}

// crypto.randomUUID is missing from a page that came over plain HTTP.
function randomName(): string {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((word) => word.toString(36)).join("");
}

export function newConversation(): Conversation {
  return { id: randomName(), revision: "", updated: Date.now(), messages: [] };
}

export function titleOf(conversation: Conversation): string {
  const opening = [...(conversation.messages[0]?.content.trim().slice(0, 200).replace(/\s+/g, " ") ?? "New chat")];
  return opening.slice(0, 60).join("") + (opening.length > 60 ? "…" : "");
}

function isMessage(value: unknown): value is Message {
  return (
    isFields(value) &&
    (value.role === "user" || value.role === "assistant") &&
    typeof value.content === "string" &&
    [value.reasoning, value.ending, value.error].every((text) => text === undefined || typeof text === "string")
  );
}

function read(id: string): Conversation | undefined {
  const { revision, updated, messages } = load(prefix + id) ?? {};
  const hasMessages = Array.isArray(messages) && messages.every(isMessage);
  return typeof revision === "string" && typeof updated === "number" && hasMessages
    ? { id, revision, updated, messages }
    : undefined;
}

export class Conversations {
  unreadable = 0;
  // These differ from their records: an answer is under way, or the storage refused them.
  private readonly held = new Set<Conversation>();
  readonly refused = new Set<Conversation>();
  private all: Conversation[] = [];

  // `onOutsideChange` hears of what other tabs write.
  constructor(onOutsideChange: () => void) {
    this.reload();
    addEventListener("storage", (event) => {
      if (event.key === null || event.key.startsWith(prefix)) {
        this.reload();
        onOutsideChange();
      }
    });
  }

  newestFirst(): Conversation[] {
    return [...this.all].sort((left, right) => right.updated - left.updated);
  }

  // Until the next `save`, other tabs do not change it.
  hold(conversation: Conversation): void {
    this.held.add(conversation);
  }

  save(conversation: Conversation): void {
    const isTaken = storedKeys(prefix).includes(prefix + conversation.id);
    const hasDiverged = isTaken && read(conversation.id)?.revision !== conversation.revision;
    if (hasDiverged) {
      conversation.id = randomName(); // another tab went on from the same point: keep both
    }
    conversation.updated = Date.now();
    const revision = randomName();
    if (save(prefix + conversation.id, { revision, updated: conversation.updated, messages: conversation.messages })) {
      conversation.revision = revision;
      this.held.delete(conversation);
      this.refused.delete(conversation);
    } else {
      this.held.add(conversation);
      this.refused.add(conversation);
    }
    this.all = [...new Set([...this.all, conversation])];
    if (hasDiverged) {
      this.reload();
    }
  }

  remove(conversation: Conversation): void {
    erase(prefix + conversation.id);
    this.held.delete(conversation);
    this.refused.delete(conversation);
    this.all = this.all.filter((other) => other !== conversation);
    [...this.refused].forEach((other) => this.save(other)); // there may be room now
  }

  // A conversation stays the same object, as the view holds on to it.
  private reload(): void {
    const known = new Map(this.all.map((conversation) => [conversation.id, conversation]));
    const records = storedKeys(prefix).map((key) => read(key.slice(prefix.length)));
    const merged = records.flatMap((record) => {
      const own = record && known.get(record.id);
      const isCurrent = own && (this.held.has(own) || own.revision === record.revision);
      return record ? [isCurrent ? own : Object.assign(own ?? {}, record)] : [];
    });
    this.unreadable = records.length - merged.length;
    this.all = [...new Set([...merged, ...this.held])];
  }
}
