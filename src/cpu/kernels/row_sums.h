// The sums across lanes that end a product's rows.
#pragma once

#include "cpu/kernels/vectors.h"

namespace sluice::cpu {

// Such a sum is a long chain of dependent steps, and after each short row it would hold up the next. So rows leave
// their lanes here, to be summed four at a time.
template <class Floats>
struct RowSums {
  static constexpr int rows = 32;

  // Rows come in order. Once the last of `all` has come, each one's sum is in `out`.
  SLUICE_INLINE void add(unsigned row, unsigned all, Floats sums, float* out) {
    lanes[row % rows] = sums;
    if (row % rows == rows - 1 || row == all - 1) [[unlikely]] {
      write(row % rows + 1, out + row / rows * rows);
    }
  }

  SLUICE_INLINE void write(int count, float* out) const {
    int row = 0;
    for (; row + 4 <= count; row += 4) {
      store(out + row, fold(fold(quarter(row), quarter(row + 1)), fold(quarter(row + 2), quarter(row + 3))));
    }
    for (; row < count; ++row) {
      const F32x4 four = quarter(row);
      out[row] = (four[0] + four[1]) + (four[2] + four[3]);
    }
  }

  SLUICE_INLINE F32x4 quarter(int row) const {
    const auto* parts = reinterpret_cast<const float*>(lanes + row);
    const F32x4 first = load<F32x4>(parts) + load<F32x4>(parts + 4);
    if constexpr (sizeof(Floats) == 64) {
      return first + (load<F32x4>(parts + 8) + load<F32x4>(parts + 12));
    } else {
      return first;
    }
  }

  SLUICE_INLINE static F32x4 fold(F32x4 a, F32x4 b) {
    return __builtin_shufflevector(a, b, 0, 2, 4, 6) + __builtin_shufflevector(a, b, 1, 3, 5, 7);
  }

  Floats lanes[rows];
};

}  // namespace sluice::cpu
