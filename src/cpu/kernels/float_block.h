// The float32 matrix product that prefill and attention share, a register-sized block at a time.
#pragma once

#include "cpu/kernels/vectors.h"

namespace sluice::cpu {

// c[row][column] (+)= the sum over k below `depth` of a[row][k] * b[k][column]
template <class Number>
struct FloatProduct {
  const float* const* a;
  const Number* b;
  int b_stride;
  int depth;
  float* c;
  int c_stride;
  bool accumulate;
  const Number* next = nullptr;  // as many halves as `b` has: fetched in order, at the pace at which that is read
};

template <class Isa, int rows, int vectors, class Number>
void multiply_float_block(const FloatProduct<Number>& product, int first_row, int column) {
  using Floats = typename Isa::Floats;
  float* c = product.c + first_row * product.c_stride + column;
  const int c_stride = product.c_stride;
  const float* a[rows];
  Floats sums[rows][vectors];
#pragma GCC unroll 16
  for (int row = 0; row < rows; ++row) {
    a[row] = product.a[first_row + row];
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) {
      sums[row][v] = product.accumulate ? load<Floats>(c + row * c_stride + v * Isa::lanes) : Floats{};
    }
  }
  const Number* b = product.b + column;
  const Number* next = product.next != nullptr && first_row == 0 ? product.next + column * product.depth : b;
  for (int k = 0; k < product.depth; ++k, b += product.b_stride) {
    if constexpr (std::is_same_v<Number, Float16>) {
#pragma GCC unroll 16
      for (int at = 0; at < vectors * Isa::lanes; at += 32) {
        __builtin_prefetch(next + k * vectors * Isa::lanes + at, 0, 2);
      }
    }
    Floats across[vectors];
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) {
      across[v] = load_floats<Isa, Floats>(b + v * Isa::lanes);
    }
#pragma GCC unroll 16
    for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 16
      for (int v = 0; v < vectors; ++v) {
        sums[row][v] += across[v] * a[row][k];
      }
    }
  }
#pragma GCC unroll 16
  for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) {
      store(c + row * c_stride + v * Isa::lanes, sums[row][v]);
    }
  }
}

// Covers `count` rows from `first` on with blocks of `size` rows, and what is left with one smaller block.
template <int size, class Block>
SLUICE_INLINE void in_blocks(int first, int count, const Block& block) {
  for (; count >= size; first += size, count -= size) {
    block.template operator()<size>(first);
  }
  if constexpr (size > 1) {
    in_blocks<size - 1>(first, count, block);
  }
}

// `columns` is a multiple of 16.
template <class Isa, class Number>
void multiply_floats(const FloatProduct<Number>& product, int rows, int columns) {
  in_blocks<Isa::float_tokens>(0, rows, [&]<int size>(int row) {
    // Few rows take more columns, so that there are still enough independent sums to hide an addition's latency.
    constexpr int wide = Isa::tile_vectors * (size <= 2 ? 2 : 1);
    int column = 0;
    for (; column + wide * Isa::lanes <= columns; column += wide * Isa::lanes) {
      multiply_float_block<Isa, size, wide>(product, row, column);
    }
    for (; column < columns; column += 16) {
      multiply_float_block<Isa, size, 16 / Isa::lanes>(product, row, column);
    }
  });
}

}  // namespace sluice::cpu
