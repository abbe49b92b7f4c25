// Every turn of the window in exact numbers, newest first.
import type { Turn } from "../base/api";
import { h, patch } from "../base/dom";
import { count, fixed, size } from "../base/format";
import { card, scrollingTable, tableRow } from "../base/panels";
import { swatch } from "../base/share_bar";
import { phases, throughput, tokenFlow } from "./phases";
import { isSplit, pcieBytes, ways, waysOf } from "./split";

const headings = () => ["Turn", "Tokens", "Tokens/s", "Wall time", ...phases.map(swatch), "Disk service"];
const splitHeadings = () => [...ways.map(swatch), "PCIe"];

function row(turn: Turn, hasSplit: boolean): HTMLElement {
  const times = [turn.wall_s, ...phases.map(({ field }) => turn[field]), turn.expert_disk_s];
  const split = hasSplit ? [...waysOf([turn]).map(({ amount }) => count(amount)), size(pcieBytes([turn]))] : [];
  const isCut = turn.finish_reason === "cancelled" || turn.finish_reason === "failed";
  const isInexact = (turn.experts_traded ?? 0) > 0;
  return tableRow(
    [String(turn.seq), isCut && h("span", "tag", turn.finish_reason), isInexact && h("span", "tag", "inexact")],
    [tokenFlow(turn), fixed(throughput(turn), 2), ...times.map((seconds) => fixed(seconds, 3)), ...split],
  );
}

export class TurnTable {
  private readonly frame = h("div");
  readonly element = card("Turns", h("span", "aside", "newest first, times in seconds"), this.frame);

  show(turns: Turn[]): void {
    const hasSplit = turns.some(isSplit);
    const body = h("tbody", {}, ...turns.map((turn) => row(turn, hasSplit)).reverse());
    patch(this.frame, scrollingTable("Table of turns", [...headings(), ...(hasSplit ? splitHeadings() : [])], body));
  }
}
