#include "format/transpose.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/sizes.h"

namespace sluice {
namespace {

// Every x86-64 and ARM processor shuffles vectors of this size.
constexpr int vector_bytes = 16;

template <class Vector, size_t... lane>
Vector zip(Vector a, Vector b, std::index_sequence<lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (lane / 2 + lane % 2 * sizeof...(lane))...);
}

template <class Vector, size_t... lane>
Vector zip_high(Vector a, Vector b, std::index_sequence<lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (sizeof...(lane) / 2 + lane / 2 + lane % 2 * sizeof...(lane))...);
}

// A square with a vector's side: as many perfect shuffles as the side has bits transpose it.
template <class Element>
void transpose_square(const Transposition& job, int row, int column) {
  using Vector [[gnu::vector_size(vector_bytes)]] = Element;
  constexpr int side = vector_bytes / sizeof(Element);
  const std::byte* from = job.from + column * job.from_step_bytes + sizeof(Element) * row * job.row_stride;
  Vector lines[side];
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) {
    std::memcpy(&lines[i], from + i * job.from_step_bytes, vector_bytes);
  }
#pragma GCC unroll 4
  for (int done = 1; done < side; done *= 2) {
    Vector shuffled[side];
#pragma GCC unroll 8
    for (int i = 0; i < side / 2; ++i) {
      shuffled[2 * i] = zip(lines[i], lines[i + side / 2], std::make_index_sequence<side>());
      shuffled[2 * i + 1] = zip_high(lines[i], lines[i + side / 2], std::make_index_sequence<side>());
    }
    std::memcpy(lines, shuffled, sizeof lines);
  }
  std::byte* to = job.to + row * job.to_step_bytes + sizeof(Element) * column;
  const uint64_t step_bytes = job.to_step_bytes;
  const bool takes_all = job.row_stride == 1;
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) {
    if (takes_all || i % 2 == 0) {
      std::memcpy(to, &lines[i], vector_bytes);
      to += step_bytes;
    }
  }
}

template <class Element>
void transpose_elements(const Transposition job) {
  constexpr int side = vector_bytes / sizeof(Element);
  const int square_rows = side / job.row_stride;
  // With a stride, a square that held the last row would read past it.
  const int whole_rows = round_down(job.rows - (job.row_stride - 1), square_rows);
  const int whole_columns = round_down(job.columns, side);
  // A cache line of each column is used up at once: steps that are powers of two would evict it before a second visit.
  const int strip_rows = 4 * square_rows;
  for (int strip = 0; strip < whole_rows; strip += strip_rows) {
    for (int column = 0; column < whole_columns; column += side) {
      for (int row = strip; row < std::min(strip + strip_rows, whole_rows); row += square_rows) {
        transpose_square<Element>(job, row, column);
      }
    }
  }
  for (int row = whole_columns == job.columns ? whole_rows : 0; row < job.rows; ++row) {
    for (int column = row < whole_rows ? whole_columns : 0; column < job.columns; ++column) {
      std::memcpy(job.to + row * job.to_step_bytes + sizeof(Element) * column,
                  job.from + column * job.from_step_bytes + sizeof(Element) * row * job.row_stride, sizeof(Element));
    }
  }
}

}  // namespace

void transpose(const Transposition& job, int element_bytes) {
  if (element_bytes == 1) {
    transpose_elements<uint8_t>(job);
  } else if (element_bytes == 2) {
    transpose_elements<uint16_t>(job);
  } else {
    transpose_elements<uint32_t>(job);
  }
}

}  // namespace sluice
