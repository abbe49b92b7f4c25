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

void find_angles(const Rotary& rotary, int position, float* angles) {
  const int pairs = rotary.width / 2;
  for (int i = 0; i < pairs; ++i) {
    // Rounded to float32, as the angles were when the model was trained.
    const float angle = static_cast<float>(position) * rotary.frequencies[i];
    angles[i] = std::cos(angle) * rotary.magnitude;
    angles[pairs + i] = std::sin(angle) * rotary.magnitude;
  }
}

void rotate_by(const Rotary& rotary, const float* angles, float* head) {
  const int pairs = rotary.width / 2;
  if (rotary.pairs == RotaryPairs::halves) {
    turn<1>(angles, angles + pairs, pairs, head, head + pairs);
  } else {
    turn<2>(angles, angles + pairs, pairs, head, head + 1);
  }
}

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
  work.for_each_row(static_cast<int>(positions.size()), [&](int row) {
    find_angles(rotary, positions[row], reinterpret_cast<float*>(pages_.data()) + row * rotary.width);
  });
}

void RotaryTable::rotate(int row, float* head) const {
  rotate_by(rotary_, reinterpret_cast<const float*>(pages_.data()) + row * rotary_.width, head);
}

}  // namespace sluice::cpu
