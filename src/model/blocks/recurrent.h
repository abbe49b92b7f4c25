// The token mixers that keep a state of fixed size in place of attention memory.
#pragma once

#include "backend/recurrent_operations.h"
#include "model/pass.h"

namespace sluice {

// Of a causal convolution.
struct Filter {
  Weight weights;  // [channels, taps]
  Weight bias;
};

// A scan's own weights. Scan says what each does.
struct ScanWeights {
  Weight step_bias;
  Weight rates;
  Weight skips;
  RmsNorm norm;
};

// LFM2's: a convolution between two gates.
struct ShortConvolution {
  static constexpr Phase phase = Phase::attention;

  RmsNorm norm;
  Linear input;  // the gate before the filter, the gate after it, and the values
  Filter filter;
  Linear output;

  std::vector<Weight> weights() const;
  void add_needs(Needs& needs) const;
  void run(Pass& pass) const;
};

// A memory of values by key, in which each token replaces a share of what its key held.
struct GatedDeltaNet {
  static constexpr Phase phase = Phase::attention;

  RmsNorm norm;
  ScanShape shape;
  Linear input;  // queries, keys and values
  Linear gates;
  Linear steps;
  Linear strengths;
  Filter filter;
  ScanWeights scan;
  Linear output;

  std::vector<Weight> weights() const;
  void add_needs(Needs& needs) const;
  void run(Pass& pass) const;
};

// A memory of values by key, which decays and to which each token adds.
struct Mamba2 {
  static constexpr Phase phase = Phase::attention;

  RmsNorm norm;
  ScanShape shape;
  Linear input;  // gates, then values, keys and queries, then steps
  Filter filter;
  ScanWeights scan;
  Linear output;
  float residual_scale = 1;

  std::vector<Weight> weights() const;
  void add_needs(Needs& needs) const;
  void run(Pass& pass) const;
};

}  // namespace sluice
