// Predicts routing from the past tokens that were routed most like the one at hand. They name the experts of its
// remaining layers, and the tokens that came after them name those of the next one.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace sluice {

// Experts are numbered across all layers. A choice costs a step for each remembered token that shares it, and a
// prediction one for each choice of 32 tokens. An expert takes 40 bytes, and a token's choice 1 KiB.
class RoutingHistory {
 public:
  struct Chances {
    float this_token = 0;
    float next_token = 0;
  };

  explicit RoutingHistory(int experts) : choosers_(experts), chances_(experts) {}

  void begin_token();
  void record(int expert);

  void predict();
  void drop_prediction();
  // As of the last `predict`. They are near 0 where no past token is much like this one.
  const Chances& chances(int expert) const { return chances_[expert]; }

 private:
  static constexpr int ring_tokens = 256;

  void add_choices(int token, float Chances::* chance, float weight);

  int now_ = 0;                                                   // the place in the ring of the token at hand
  std::array<std::vector<int>, ring_tokens> choices_;             // of each token
  std::vector<std::array<uint64_t, ring_tokens / 64>> choosers_;  // [experts]: a bit for each token that chose it
  // How many choices each token shares with the one at hand, and how many that has made. Both include a part of the
  // same for the tokens before the two.
  std::array<float, ring_tokens> shared_{};
  float whole_ = 0;
  std::vector<Chances> chances_;  // [experts]
};

}  // namespace sluice
