// The server's JSON, as far as the page reads it. docs/profiling.md gives the meaning of each field.

export interface Model {
  id: string;
  context_length: number;
  architecture: string;
  device: string;
}

export interface PhaseTimes {
  expert_wait_s: number;
  expert_matmul_s: number;
  attention_s: number;
  lm_head_s: number;
  other_s: number;
}

export interface Profile extends PhaseTimes {
  wall_s: number;
  prefill_s: number;
  decode_s: number;
  prompt_tokens: number;
  cached_tokens: number;
  completion_tokens: number;
  forwards: number;
  mean_batch: number;
  prefill_phases: PhaseTimes;
  expert_disk_s: number;
  disk_bytes: number;
}

export interface Turn extends Profile {
  seq: number;
  started_at: number;
  finish_reason: string;
}

export interface RunningTurn extends Profile {
  prefilled_tokens: number;
}

export interface Forecast {
  memory_bytes: number;
  hit_rate: number;
  tokens_per_s: number;
}

export interface Advice {
  memory_bytes: number;
  tokens: number;
  text: string;
  points: Forecast[];
}

export interface Journal {
  turns: Turn[];
  running: RunningTurn[];
  waiting: number;
  advice: Advice | null;
}

export interface Layer {
  tiers: string;
  heat: number[];
  picks: number[];
}

export interface Experts {
  layers: Layer[];
  hit_rate: number | null;
  budget_bytes: number;
  memory: Record<`${"program" | "dense" | "context" | "scratch" | "expert"}_bytes`, number>;
}

export interface PromptProgress {
  total: number;
  cache: number;
  processed: number;
}

export interface Chunk {
  choices?: { delta: { content?: string | null; reasoning_content?: string | null }; finish_reason: string | null }[];
  prompt_progress?: PromptProgress;
  profile?: Profile;
  error?: { message: string };
}
