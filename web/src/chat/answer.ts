// One answer as it streams in from /v1/chat/completions.
import type { Chunk, PromptProgress } from "../base/api";
import { type Connection, messageOf } from "../base/connection";
import type { Message } from "./conversations";

const brokenOff = "The connection broke before the answer ended.";

// The data of each server-sent event. A read may end anywhere, even inside a character.
async function* events(body: ReadableStream<Uint8Array>): AsyncGenerator<string, void, undefined> {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => Promise.reject(new Error(brokenOff)));
    if (done) {
      return;
    }
    const lines = (rest + decoder.decode(value, { stream: true })).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => line.slice("data:".length).trim());
  }
}

export class Answer {
  readonly message: Message = { role: "assistant", content: "" };
  progress?: PromptProgress;
  private readonly control = new AbortController();

  get hasBegun(): boolean {
    return Boolean(this.message.content || this.message.reasoning);
  }

  stop(): void {
    this.control.abort();
  }

  // Never rejects: the message ends with an `ending` or an `error`.
  async receive(connection: Connection, request: object, onChange: () => void): Promise<void> {
    const body = { ...request, model: connection.model?.id ?? "sluice", stream: true, return_progress: true };
    try {
      const response = await connection.request("/v1/chat/completions", this.control.signal, body);
      for await (const data of response.body ? events(response.body) : []) {
        if (data !== "[DONE]") {
          this.take(JSON.parse(data));
          onChange();
        }
      }
      if (!this.message.ending) {
        throw new Error(brokenOff);
      }
    } catch (error) {
      Object.assign(this.message, this.control.signal.aborted ? { ending: "stopped" } : { error: messageOf(error) });
      this.control.abort();
    }
  }

  private take(chunk: Chunk): void {
    if (chunk.error) {
      throw new Error(chunk.error.message);
    }
    const { message } = this;
    const choice = chunk.choices?.[0];
    this.progress = chunk.prompt_progress ?? this.progress;
    message.content += choice?.delta.content ?? "";
    if (choice?.delta.reasoning_content) {
      message.reasoning = (message.reasoning ?? "") + choice.delta.reasoning_content;
    }
    message.ending = choice?.finish_reason ?? message.ending;
    message.profile = chunk.profile ?? message.profile;
  }
}
