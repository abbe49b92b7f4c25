#include "backend/fixture.h"
#include "backend/recurrent_trial.h"

namespace sluice::testing {
namespace {

// Every back end works in float32 here.
constexpr double recurrent_tolerance = 2e-5;

// Chunks shorter and longer than a filter and a tile, beside single tokens. A back end that records steps replays the
// steps of single tokens with other slots and positions.
Schedule mixed_steps() {
  return {{1, 0, 0}, {0, 1, 0}, {37, 1, 2}, {1, 2, 1}, {1, 1, 1}, {1, 1, 1}, {0, 16, 3}, {2, 0, 17}, {0, 0, 1}};
}

// The same tokens.
Schedule one_step() { return {{43, 22, 26}}; }

TEST_P(EveryBackend, ConvolvesAcrossStepsHoweverTheyAreCut) {
  for (const ConvolutionTrial& trial : {ConvolutionTrial{.channels = 304},
                                        {.bias = true},
                                        {.taps = 3, .gated = true},
                                        {.taps = 2, .bias = true, .gated = true},
                                        {.channels = 16, .taps = 1}}) {
    const Outcome outcome = try_convolution(rig(), trial, mixed_steps());
    EXPECT_LT(outcome.error, recurrent_tolerance) << trial.taps;
    EXPECT_EQ(outcome.values, try_convolution(rig(), trial, one_step()).values) << trial.taps;
  }
}

TEST_P(EveryBackend, ScansAcrossStepsHoweverTheyAreCut) {
  for (const ScanTrial& trial : {ScanTrial{ScanRule::gated_delta, {2, 1, 128, 128}},
                                 {ScanRule::gated_delta, {6, 2, 16, 48, HeadOrder::tiled}},
                                 {ScanRule::gated_delta, {6, 3, 48, 16}},
                                 {ScanRule::mamba2, {4, 2, 128, 64}},
                                 {ScanRule::mamba2, {15, 1, 32, 80}}}) {
    const Outcome outcome = try_scan(rig(), trial, mixed_steps());
    EXPECT_LT(outcome.error, recurrent_tolerance) << trial.shape.value_size;
    EXPECT_EQ(outcome.values, try_scan(rig(), trial, one_step()).values) << trial.shape.value_size;
  }
}

TEST_P(EveryInstructionSet, ThreadCountChangesNoBitOfARecurrence) {
  const auto results = [](int threads) {
    Rig rig = new_rig(threads);
    return std::vector{try_convolution(rig, {.channels = 528}, one_step()).values,
                       try_scan(rig, {ScanRule::gated_delta, {4, 2, 16, 16}}, one_step()).values,
                       try_scan(rig, {ScanRule::mamba2, {4, 2, 16, 16}}, one_step()).values};
  };
  EXPECT_EQ(results(1), results(3));
}

}  // namespace
}  // namespace sluice::testing
