// Stored weights as floats, one at a time: the definition that every fast kernel is tested against.
#pragma once

#include <cstddef>
#include <span>

#include "format/blocks.h"
#include "format/tensor_type.h"

namespace sluice {

float half_to_float(Half half);
// The 8-bit float with four bits of exponent and no infinities.
float e4m3_to_float(uint8_t bits);
// Rounds to nearest, ties to even.
Half float_to_half(float value);

// Fills `out`, whose size is a whole number of blocks.
void dequantise(TensorType type, const std::byte* blocks, std::span<float> out);

}  // namespace sluice
