// The settings that go with each request. An empty one is left to the model's own files.
import { field, openDialog } from "../base/controls";
import { h } from "../base/dom";
import { load, save } from "../base/storage";
import type { Message } from "./conversations";

const record = "sluice.sampling";

const numbers = [
  { name: "temperature", label: "Temperature", min: 0, max: 2, step: "any" },
  { name: "max_tokens", label: "Max tokens", min: 1, max: 2 ** 31 - 1, step: 1 },
  { name: "top_p", label: "Top p", min: 0, max: 1, step: "any" },
  { name: "top_k", label: "Top k", min: 0, max: 2 ** 31 - 1, step: 1 },
  { name: "min_p", label: "Min p", min: 0, max: 1, step: "any" },
  { name: "repetition_penalty", label: "Repetition penalty", min: 0.01, max: 10, step: "any" },
  { name: "seed", label: "Seed", min: 0, max: Number.MAX_SAFE_INTEGER, step: 1 },
];

export class Sampling {
  private values = load(record) ?? {};

  request(history: Message[]): object {
    const { system, thinks } = this.values;
    const messages = history.map(({ role, content }) => ({ role, content }));
    const chosen = numbers.map(({ name }) => [name, this.values[name]]).filter(([, value]) => Number.isFinite(value));
    return {
      messages: typeof system === "string" && system ? [{ role: "system", content: system }, ...messages] : messages,
      ...Object.fromEntries(chosen),
      ...(thinks === false && { reasoning_effort: "none" }),
    };
  }

  edit(): void {
    const system = h("textarea", { rows: 3 }, typeof this.values.system === "string" && this.values.system);
    const thinks = h("input", { type: "checkbox", checked: this.values.thinks !== false });
    const inputs = numbers.map(({ label, ...limits }) => {
      const value = String(this.values[limits.name] ?? "");
      return { label, input: h("input", { ...limits, type: "number", placeholder: "Default", value }) };
    });
    const accept = () => {
      const chosen = inputs.filter(({ input }) => input.value).map(({ input }) => [input.name, input.valueAsNumber]);
      this.values = { ...Object.fromEntries(chosen), system: system.value.trim(), thinks: thinks.checked };
      save(record, this.values);
    };
    openDialog(
      "Sampling",
      "Save",
      accept,
      field("System prompt", system),
      h("div", "fields", ...inputs.map(({ label, input }) => field(label, input))),
      h("label", "check", thinks, "Let the model reason before it answers"),
    );
  }
}
