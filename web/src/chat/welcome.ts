// What an empty conversation shows.
import type { Connection } from "../base/connection";
import { button } from "../base/controls";
import { h, setText } from "../base/dom";
import { count } from "../base/format";

const openers = [
  ["Explain", "How does a mixture-of-experts model work?"],
  ["Code", "Write an LRU cache in Python."],
  ["Compare", "Compare RAM, NVMe and hard disks in a table."],
  ["Write", "Write a short poem about a river lock."],
] as const;

export function welcome(connection: Connection, send: (text: string) => void): HTMLElement {
  const about = h("p");
  connection.addEventListener("status", () => {
    const { model } = connection;
    setText(about, model ? `${model.id} · ${model.device} · context of ${count(model.context_length)} tokens` : "");
  });
  const opener = ([kind, text]: typeof openers[number]) => button("opener", () => send(text), h("b", {}, kind), text);
  const mark = h("img", { src: "icon.svg", alt: "" });
  return h("div", "welcome", mark, h("h2", {}, "Open the gate"), about, h("div", "openers", ...openers.map(opener)));
}
