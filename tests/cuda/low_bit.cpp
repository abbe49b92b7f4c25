// The low-bit types' way from a file to a product, which a host can follow too. Only a build with the toolkit has it.
#include "cuda/kernels/low_bit.h"

#include <vector>

#include <gtest/gtest.h>

#include "backend/rig.h"

namespace sluice::cuda {
namespace {

// Arranges one strip, reads it back, and gives the numbers that it stands for.
std::vector<float> through_a_strip(const testing::Weights& weights) {
  const MatrixShape& shape = weights.shape;
  const Packing packing = packing_of(shape.type);
  std::vector<std::byte> strip(strip_bytes(shape));
  const int groups = shape.columns / group_columns;
  for (int i = 0; i < strip_rows * groups; ++i) {
    const Packed packed = pack(shape.type, &weights.stored[i / groups * shape.row_bytes()], i % groups);
    packing.store(strip.data(), i % groups / 4, i / groups * 4 + i % groups % 4, packed);
  }
  std::vector<float> values;
  for (int i = 0; i < strip_rows * groups; ++i) {
    const Packed packed = packing.load(strip.data(), i % groups / 4, i / groups * 4 + i % groups % 4);
    const Expanded group = with_low_bit_type(shape.type, [&]<class Type>(Type) { return Type::expand(packed); });
    for (int column = 0; column < group_columns; ++column) {
      const auto code = static_cast<float>(field_at<8>(group.codes, column));
      values.push_back(group.scales[column / 16] * (code - group.zero) + group.offsets[column / 16]);
    }
  }
  return values;
}

TEST(LowBit, EveryTypeExpandsToTheWeightsOfItsFile) {
  testing::Rig rig(nullptr);
  for (const TypeLayout& layout : type_layouts) {
    if (packing_of(layout.type).group_bytes == 0) {
      continue;
    }
    // Where the blocks allow it, the last round has one step.
    const testing::Weights weights =
        rig.random_weights({layout.type, strip_rows, round_up(1600, layout.block_weights)});
    testing::Outcome outcome;
    outcome.add_row(through_a_strip(weights), testing::widened(weights.values));
    EXPECT_LT(outcome.error, layout.type == TensorType::nvfp4 ? 0x1p-11 : 1e-6) << layout.name;
  }
}

TEST(LowBit, NoTypeGrowsByMoreThanFourPercent) {
  for (const TypeLayout& layout : type_layouts) {
    const MatrixShape shape{layout.type, 64, 2048};
    EXPECT_LE(arranged_bytes(shape), shape.bytes() * 104 / 100) << layout.name;
  }
}

}  // namespace
}  // namespace sluice::cuda
