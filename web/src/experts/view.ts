// The Experts page: which experts are where, how hot they are, and what the budget is spent on.
import type { Experts, Layer } from "../base/api";
import type { Connection } from "../base/connection";
import { fill, h } from "../base/dom";
import { count, counted, percent, ratio, size, sum } from "../base/format";
import { card, emptyState, scrollingTable, tableRow, tile } from "../base/panels";
import { amounts, legend, type Part, shareBar } from "../base/share_bar";
import { livePage } from "../shell/live_page";
import type { View } from "../shell/view";
import { ExpertMap } from "./map";
import { tiers } from "./paint";

const cues = [...tiers, { label: "Cold to hot", tone: "heat" }, { label: "Current token", tone: "pick" }];

function inTier(layer: Layer, letter: string): number {
  return layer.tiers.split(letter).length - 1;
}

function tiles({ layers, hit_rate: hitRate }: Experts): HTMLElement[] {
  const total = sum(layers, (layer) => layer.tiers.length);
  const tierTile = ({ letter, label }: typeof tiers[number]) => {
    const held = sum(layers, (layer) => inTier(layer, letter));
    return tile(label, count(held), `${percent(ratio(held, total))} of ${counted(total, "expert")}`);
  };
  return [tile("Hit rate", percent(hitRate ?? NaN), "of recent uses needed no read"), ...tiers.map(tierTile)];
}

function budgetParts({ memory, budget_bytes: budget }: Experts): Part[] {
  const used = [
    { label: "Experts", tone: "experts", amount: memory.expert_bytes },
    { label: "Dense weights", tone: "dense", amount: memory.dense_bytes },
    { label: "Context", tone: "context", amount: memory.context_bytes },
    { label: "Scratch", tone: "scratch", amount: memory.scratch_bytes },
    { label: "Program", tone: "program", amount: memory.program_bytes },
  ];
  return [...used, { label: "Free", tone: "free", amount: Math.max(0, budget - sum(used, (part) => part.amount)) }];
}

function layerRow(layer: Layer, index: number): HTMLElement {
  const heat = Math.max(...layer.heat);
  const hottest = heat > 0 ? `${layer.heat.indexOf(heat)} (${percent(heat)})` : "none";
  const held = tiers.map(({ letter }) => count(inTier(layer, letter)));
  return tableRow([String(index)], [...held, hottest, layer.picks.join(", ")]);
}

class Report {
  private readonly tiles = h("dl", "tiles");
  private readonly map = new ExpertMap();
  private readonly rows = h("tbody");
  private readonly headings = ["Layer", ...tiers.map(({ label }) => label), "Hottest expert", "Current picks"];
  private readonly table = h(
    "details",
    {},
    h("summary", {}, "The map as a table"),
    scrollingTable("Table of layers", this.headings, this.rows),
  );
  private readonly mapCard = card("Expert map", legend(cues), this.map.element, this.table);
  private readonly budget = h("div", "budget");
  private readonly budgetSize = h("span", "aside");
  private readonly dense = emptyState("experts", "No experts", "This model is dense: every token uses every weight.");
  private readonly budgetCard = card("Memory budget", this.budgetSize, this.budget);
  private readonly cards = h("div", "atlas", this.mapCard, this.budgetCard);
  readonly element = h("div", "rows", this.dense, this.tiles, this.cards);
  private layers: Layer[] = [];

  constructor() {
    this.table.addEventListener("toggle", () => this.showTable());
  }

  show(experts: Experts): void {
    this.layers = experts.layers;
    this.tiles.hidden = this.mapCard.hidden = this.layers.length === 0;
    this.dense.hidden = this.layers.length > 0;
    const parts = budgetParts(experts);
    fill(this.tiles, ...tiles(experts));
    fill(this.budgetSize, size(experts.budget_bytes));
    fill(this.budget, shareBar("Memory", parts, size), amounts(parts, size));
    this.map.show(this.layers);
    this.showTable();
  }

  private showTable(): void {
    fill(this.rows, ...(this.table.open ? this.layers.map(layerRow) : []));
  }
}

export function expertsView(connection: Connection): View {
  const report = new Report();
  return livePage<Experts>(connection, {
    title: "Experts",
    subtitle: "Where each expert lives, and how often it is chosen",
    path: "/experts",
    intervalMs: 1000,
    element: report.element,
    show: (experts) => report.show(experts),
  });
}
