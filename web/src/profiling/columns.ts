// The two charts with a column for each of the latest turns.
import type { Turn } from "../base/api";
import { fill, h, styled } from "../base/dom";
import { duration, figure, ratio } from "../base/format";
import { card } from "../base/panels";
import { legend, type Part } from "../base/share_bar";
import { gridLines, position, ticksUpTo } from "./axis";
import { Marks } from "./marks";
import { partsOf, phases, throughput, tokenFlow } from "./phases";

const shownTurns = 40;
const leastSlots = 10; // a few turns stay columns, and do not become slabs

export interface Measure {
  title: string;
  aside(): HTMLElement;
  value(turn: Turn): number;
  format(value: number): string;
  parts(turn: Turn): Part[];
  detail(turn: Turn): string;
}

export const throughputMeasure: Measure = {
  title: "Throughput",
  aside: () => h("span", "aside", "completion tokens over wall time"),
  value: (turn) => throughput(turn) || 0,
  format: (value) => `${figure(value)} tokens/s`,
  parts: (turn) => [{ label: "Throughput", tone: "speed", amount: throughput(turn) }],
  detail: (turn) => `${tokenFlow(turn)} tokens in ${duration(turn.wall_s)}`,
};

export const wallTimeMeasure: Measure = {
  title: "Wall time",
  aside: () => legend(phases),
  value: (turn) => turn.wall_s,
  format: duration,
  parts: partsOf,
  detail: (turn) => partsOf(turn).map(({ label, amount }) => `${label} ${duration(amount)}`).join(", "),
};

export class ColumnChart {
  readonly element: HTMLElement;
  private readonly marks: Marks;
  private readonly grid = h("div", { class: "grid", "aria-hidden": "true" });
  private readonly span = h("div", { class: "span", "aria-hidden": "true" });

  constructor(private readonly measure: Measure) {
    this.marks = new Marks(`${measure.title} by turn`, "columns");
    const plot = h("div", "plot", this.grid, this.marks.element);
    this.element = card(measure.title, measure.aside(), this.marks.readout, plot, this.span);
  }

  show(allTurns: Turn[]): void {
    const { value, format, detail } = this.measure;
    const turns = allTurns.slice(-shownTurns);
    const peak = Math.max(...turns.map(value));
    const ticks = ticksUpTo(peak);
    const mark = (turn: Turn) => ({
      id: turn.seq,
      text: `Turn ${turn.seq}: ${format(value(turn))} · ${detail(turn)}`,
      element: h("div", "column", styled(this.stack(turn), { height: position(value(turn), ticks) })),
    });
    const slots = Math.max(turns.length, leastSlots);
    styled(this.element, { "--slots": slots, "--filled": turns.length / slots });
    fill(this.grid, ...gridLines(ticks));
    const ends = new Set([turns[0]?.seq, turns.at(-1)?.seq]);
    fill(this.span, ...[...ends].map((seq) => h("span", {}, `#${seq}`)));
    this.marks.show(turns.map(mark), `Peak ${format(peak)}`);
  }

  private stack(turn: Turn): HTMLElement {
    const grow = (part: Part) => ({ "flex-grow": 1000 * ratio(part.amount, this.measure.value(turn)) });
    const parts = this.measure.parts(turn).filter((part) => part.amount > 0);
    return h("div", "stack", ...parts.map((part) => styled(h("div", `slice ${part.tone}`), grow(part))));
  }
}
