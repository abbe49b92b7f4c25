// The operations of a model with several residual streams, whose sub-layers read a mix of them and add to each.
//
// A sub-layer runs between the two, and adds to `residual` as in any model.
#pragma once

#include "backend/operations.h"

namespace sluice {

inline constexpr int stream_limit = 4;
// What a token keeps from OpenStreams to CloseStreams: the share of each old stream in each new one, [new][old], and
// then that of the residual, [new]. Each run has room for `stream_limit`.
inline constexpr int stream_share_floats = 32;
inline constexpr int residual_shares_start = stream_limit * stream_limit;

// With n streams, logits * scale + bias come in three groups, each with its own scale:
//   n:      reads = sigmoid + epsilon, and residual = the sum of reads[i] * streams[i];
//   n:      writes = 2 * sigmoid;
//   n * n:  keeps[old][new] = the softmax over new + epsilon, then divided by its sums over old, and for each further
//           round by those over new and those over old, each plus epsilon.
// A new stream is the sum of keeps * old streams + writes * what the sub-layer adds. That is the residual less what it
// starts as here, so the shares are keeps - writes * reads, and writes.
struct OpenStreams {
  Rows streams;                   // [tokens, n * width]
  Rows logits;                    // [tokens, (2 + n) * n], or the first group alone where there are no shares
  const float* scales = nullptr;  // [groups]
  const float* bias = nullptr;    // as a row of the logits
  float epsilon = 0;
  int rounds = 1;
  Rows residual;
  float* shares = nullptr;  // [tokens, stream_share_floats]; none after the last layer
};

// Replaces the streams with their new mix. With no shares, each becomes a copy of the residual.
struct CloseStreams {
  Rows residual;
  const float* shares = nullptr;
  Rows streams;
};

}  // namespace sluice
