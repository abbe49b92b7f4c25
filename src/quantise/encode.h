// Floats as stored weights: the inverse of format/dequantise.h, for the types that Sluice writes.
#pragma once

#include <cstddef>
#include <span>

#include "format/tensor_type.h"

namespace sluice {

// Whether every weight is a number that half precision can hold, as the factors of a block must be.
bool is_encodable(std::span<const float> weights);

// `type` is F32, F16, Q8_0, Q5_0, Q5_1, Q4_K, Q5_K or Q6_K, and `weights` are a whole number of its blocks. For all but
// F32 they must be encodable. The same weights give the same bytes on every processor.
void encode(TensorType type, std::span<const float> weights, std::byte* blocks);

// Makes blocks of INT4 into Q4_0 where they lie. Only the form of their scales differs, and those from 2^-17 up are
// kept exactly.
void recast_int4(std::span<std::byte> blocks);

}  // namespace sluice
