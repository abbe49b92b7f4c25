// Every turn of the window in exact numbers, newest first.
import type { Turn } from "../base/api";
import { fill, h } from "../base/dom";
import { fixed } from "../base/format";
import { card, scrollingTable, tableRow } from "../base/panels";
import { swatch } from "../base/share_bar";
import { phases, throughput, tokenFlow } from "./phases";

function row(turn: Turn): HTMLElement {
  const times = [turn.wall_s, ...phases.map(({ field }) => turn[field]), turn.expert_disk_s];
  const isCut = turn.finish_reason === "cancelled" || turn.finish_reason === "failed";
  return tableRow(
    [String(turn.seq), isCut && h("span", "tag", turn.finish_reason)],
    [tokenFlow(turn), fixed(throughput(turn), 2), ...times.map((seconds) => fixed(seconds, 3))],
  );
}

export class TurnTable {
  private readonly body = h("tbody");
  private readonly headings = ["Turn", "Tokens", "Tokens/s", "Wall time", ...phases.map(swatch), "Disk service"];
  readonly element = card(
    "Turns",
    h("span", "aside", "newest first, times in seconds"),
    scrollingTable("Table of turns", this.headings, this.body),
  );

  show(turns: Turn[]): void {
    fill(this.body, ...turns.map(row).reverse());
  }
}
