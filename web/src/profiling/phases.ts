// The five phases of a turn in their fixed order, and the figures that follow from a profile.
import type { PhaseTimes, Profile } from "../base/api";
import { count, ratio } from "../base/format";
import type { Part } from "../base/share_bar";

export const phases = [
  { field: "expert_wait_s", label: "I/O wait", tone: "wait" },
  { field: "expert_matmul_s", label: "Expert matmul", tone: "matmul" },
  { field: "attention_s", label: "Attention", tone: "attention" },
  { field: "lm_head_s", label: "LM head", tone: "head" },
  { field: "other_s", label: "Other", tone: "other" },
] as const;

export function partsBy(seconds: (field: keyof PhaseTimes) => number): Part[] {
  return phases.map(({ field, label, tone }) => ({ label, tone, amount: Math.max(0, seconds(field)) }));
}

export function partsOf(times: PhaseTimes): Part[] {
  return partsBy((field) => times[field]);
}

export function throughput(profile: Profile): number {
  return ratio(profile.completion_tokens, profile.wall_s);
}

export function prefillSpeed(profile: Profile): number {
  return ratio(profile.prompt_tokens - profile.cached_tokens, profile.prefill_s);
}

// The first token belongs to the prefill.
export function decodeSpeed(profile: Pick<Profile, "completion_tokens" | "decode_s">): number {
  return profile.completion_tokens > 1 ? ratio(profile.completion_tokens - 1, profile.decode_s) : NaN;
}

export function tokenFlow(profile: Profile): string {
  return `${count(profile.prompt_tokens)} → ${count(profile.completion_tokens)}`;
}
