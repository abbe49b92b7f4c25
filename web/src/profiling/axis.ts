// Round numbers for a chart's axis, and its grid.
import { h, styled } from "../base/dom";

// From zero to the first round number that is at least `peak`, in four steps at most.
export function ticksUpTo(peak: number): number[] {
  const least = (peak > 0 ? peak : 1) / 4;
  const magnitude = 10 ** Math.floor(Math.log10(least));
  const step = magnitude * ([1, 2, 2.5, 5].find((factor) => factor * magnitude >= least) ?? 10);
  return Array.from({ length: Math.ceil((4 * least) / step) + 1 }, (_, at) => Number((at * step).toPrecision(6)));
}

export function position(value: number, ticks: number[]): string {
  return `${(100 * (value || 0)) / (ticks.at(-1) ?? 1)}%`;
}

export function gridLines(ticks: number[]): HTMLElement[] {
  return ticks.map((tick) => styled(h("div", "rule", h("span", {}, String(tick))), { bottom: position(tick, ticks) }));
}
