// The kernels of latent attention and of residual streams, as the host functions that launch them.
#pragma once

#include "backend/latent_operations.h"
#include "backend/stream_operations.h"
#include "cuda/kernels/kernels.h"

namespace sluice::cuda {

// latent_rows.cu

// A ProjectHeads in the form of a layer's experts, to all of which every token is routed.
struct HeadGroups {
  StagedRows staged;  // [tokens, heads]
  ExpertGroups groups;
  ExpertWeights* table;  // [heads], of which only `gate` is set
};

// Fills all of `out`.
void launch_stage_heads(Launcher& launcher, const ProjectHeads& op, const HeadGroups& out);
void launch_rotate_heads(Launcher& launcher, const RotateHeads& op, const Sequences& sequences);
void launch_store_latents(Launcher& launcher, const StoreLatents& op, const Sequences& sequences);

// indexer.cu

// Some tokens of each sequence, and where their scores lie: [sequences, tokens, stride].
struct IndexTurn {
  int first_token;
  int tokens;
  int stride;
  float* scores;
};

void launch_choose_latents(Launcher& launcher, const ChooseLatents& op, const Sequences& sequences,
                           const IndexTurn& turn);

// attend_latents.cu

inline constexpr int latent_block_queries = 64;

// What one block leaves for the merge, where several share a query's rows.
struct LatentPart {
  float mixes[latent_block_queries][latent_value_limit];
  float2 softmaxes[latent_block_queries];  // peak, total
};

// `parts` is scratch: [multiprocessors].
void launch_attend_latents(Launcher& launcher, const AttendLatents& op, const Sequences& sequences, LatentPart* parts);

// streams.cu

void launch_open_streams(Launcher& launcher, const OpenStreams& op);
void launch_close_streams(Launcher& launcher, const CloseStreams& op);

}  // namespace sluice::cuda
