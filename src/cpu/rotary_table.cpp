#include "cpu/rotary_table.h"

#include <cmath>

namespace sluice::cpu {
namespace {

template <int stride>
void turn(const float* cosines, const float* sines, int pairs, float* firsts, float* seconds) {
  for (int i = 0; i < pairs; ++i) {
    const float x = firsts[i * stride];
    const float y = seconds[i * stride];
    firsts[i * stride] = x * cosines[i] - y * sines[i];
    seconds[i * stride] = y * cosines[i] + x * sines[i];
  }
}

}  // namespace

uint64_t RotaryTable::bytes_for(const StepLimits& limits) { return sizeof(float) * limits.tokens * limits.head_size; }

void RotaryTable::reserve(const StepLimits& limits) {
  pages_ = Pages(bytes_for(limits));
  forget();
}

void RotaryTable::update(Workspace& work, const Rotary& rotary, std::span<const int> positions) {
  const bool held = rotary.frequencies == rotary_.frequencies && rotary.width == rotary_.width &&
                    rotary.magnitude == rotary_.magnitude;
  rotary_ = rotary;
  if (held) {
    return;
  }
  const int pairs = rotary.width / 2;
  work.for_each_row(static_cast<int>(positions.size()), [&](int row) {
    float* cosines = reinterpret_cast<float*>(pages_.data()) + row * rotary.width;
    for (int i = 0; i < pairs; ++i) {
      // Rounded to float32, as the angles were when the model was trained.
      const float angle = static_cast<float>(positions[row]) * rotary.frequencies[i];
      cosines[i] = std::cos(angle) * rotary.magnitude;
      cosines[pairs + i] = std::sin(angle) * rotary.magnitude;
    }
  });
}

void RotaryTable::rotate(int row, float* head) const {
  const int pairs = rotary_.width / 2;
  const float* cosines = reinterpret_cast<const float*>(pages_.data()) + row * rotary_.width;
  if (rotary_.pairs == RotaryPairs::halves) {
    turn<1>(cosines, cosines + pairs, pairs, head, head + pairs);
  } else {
    turn<2>(cosines, cosines + pairs, pairs, head, head + 1);
  }
}

}  // namespace sluice::cpu
