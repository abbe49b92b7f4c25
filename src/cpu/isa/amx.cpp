// AVX-512's kernels, with AMX for many tokens.
//
// One instruction multiplies 16 rows by 16 tokens over 32 columns. In bytes it would have to stop for the scales after
// each group, so both sides become bfloat16, which is finer than 8-bit activations, and sums stay in their registers
// for 512 columns. The instruction wants one side transposed. That is the tokens' side, since an expert has far fewer
// tokens than rows: they are packed into panels once for a product, and each square of results is turned back at the
// end.
#include "cpu/isa/avx512_dealt.h"
#include "cpu/isa/tile_unit.h"
#include "cpu/kernels/multiply_tiles.h"

namespace sluice::cpu {
namespace {

constexpr int side = panel_tokens;
constexpr int depth = 2 * strip_size;

using Square = U32x16[side];

struct Room {
  U32x16 weights[depth / group_size][tile_rows];  // each 32 bfloat16
  Square sums[most_tiled_tokens / side][2];       // each [rows, tokens]
};
static_assert(sizeof(Room) <= tile_bytes && tile_rows == 2 * side);

SLUICE_INLINE void transpose(Square& square) {
  unroll<4>([&]<int>() __attribute__((always_inline)) {
    Square mixed;
    unroll<side>([&]<int i>() __attribute__((always_inline)) {
      mixed[i] =
          shuffle<[](int lane) { return lane % 2 * side + i % 2 * 8 + lane / 2; }>(square[i / 2], square[i / 2 + 8]);
    });
    unroll<side>([&]<int i>() __attribute__((always_inline)) { square[i] = mixed[i]; });
  });
}

SLUICE_INLINE U32x16 to_bfloats(F32x16 first, F32x16 last) { return bits_as<U32x16>(_mm512_cvtne2ps_pbh(last, first)); }

// A panel is [columns / 2, tokens, 2].
void pack_panel(const Input* inputs, int tokens, int columns, std::byte* panel) {
  const auto present = static_cast<__mmask16>((1 << tokens) - 1);
  for (int column = 0; column < columns; column += group_size) {
    Square square;
    unroll<side>([&]<int t>() __attribute__((always_inline)) {
      const float* values = inputs[t < tokens ? t : 0].values + column;
      square[t] = to_bfloats(load<F32x16>(values), load<F32x16>(values + 16));
    });
    transpose(square);
    unroll<side>([&]<int pair>() __attribute__((always_inline)) {
      _mm512_mask_storeu_epi32(panel, present, bits_as<__m512i>(square[pair]));
      panel += 4 * tokens;
    });
  }
}

// Group `group` of a strip, as bfloat16.
template <int max_code, int group_weights>
SLUICE_INLINE U32x16 widen_group(const Unpacked<group_weights>& strip, int group) {
  const auto weigh = [&](F32x16 codes, int half) __attribute__((always_inline)) {
    const int place = group_weights == 32 ? group : dot_place(2 * group + half);
    return codes * strip.scales[place / 8][place % 8] + strip.offsets[place / 8][place % 8];
  };
  const auto* codes = reinterpret_cast<const uint8_t*>(&strip.all_codes[group]);
  if constexpr (max_code < 16 && group_weights == 32) {
    // There are fewer possible weights than actual ones, so those are worked out and looked up.
    constexpr auto every_code = from_lanes<F32x16>([](int lane) { return lane; });
    const auto table = bits_as<__m256i>(_mm512_cvtneps_pbh(weigh(every_code, 0)));
    return bits_as<U32x16>(
        _mm512_permutexvar_epi16(_mm512_cvtepu8_epi16(load<__m256i>(codes)), _mm512_castsi256_si512(table)));
  } else {
    const auto half = [&](int i) __attribute__((always_inline)) {
      return weigh(_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(load<__m128i>(codes + 16 * i))), i);
    };
    return to_bfloats(half(0), half(1));
  }
}

// Widens one strip of a tile's rows into `groups`. Meanwhile it fetches as many bytes of the next tile.
template <class Unpacker>
void widen_strip(const Multiply& job, int first_row, int strip, U32x16 (*groups)[tile_rows]) {
  const uint64_t row_bytes = job.shape.row_bytes();
  const uint64_t offset = uint64_t{Unpacker::bytes} * strip;
  const std::byte* next = job.weights + (first_row + tile_rows) * row_bytes + tile_rows * offset;
  // Each row is unpacked while the one before it is widened, which would otherwise wait for its scales.
  Unpacked<Unpacker::group_weights> unpacked[2];
#pragma GCC unroll 1
  for (int row = 0; row <= tile_rows; ++row, next += Unpacker::bytes) {
    if (row < tile_rows) {
      for (int at = 0; at < Unpacker::bytes; at += 64) {
        __builtin_prefetch(next + at, 0, 2);
      }
      PaddedStrip<Unpacker> padded;
      const int own = first_row + row < job.shape.rows ? first_row + row : first_row;
      work_out<Avx512>(Unpacker(padded.view(job.weights + own * row_bytes + offset, row_bytes - offset)),
                       unpacked[row % 2]);
    }
    if (row > 0) {
#pragma GCC unroll 8
      for (int group = 0; group < strip_groups; ++group) {
        groups[group][row - 1] = widen_group<max_tile_code<Unpacker>>(unpacked[(row - 1) % 2], group);
      }
    }
  }
}

// The same for Q4_K, without a pass through memory. A group has 16 possible weights and 32 actual ones, so the possible
// ones are worked out, rounded, and looked up by their upper halves.
void widen_q4_k(const Multiply& job, int first_row, int strip, U32x16 (*groups)[tile_rows]) {
  using Words = uint16_t __attribute__((vector_size(64)));
  constexpr auto every_code = from_lanes<F32x16>([](int lane) { return lane; });
  const uint64_t row_bytes = job.shape.row_bytes();
  const int rows = job.shape.rows - first_row < tile_rows ? job.shape.rows - first_row : tile_rows;
  const std::byte* stored = job.weights + first_row * row_bytes + strip * sizeof(BlockQ4K);
  const std::byte* next = job.weights + (first_row + tile_rows) * row_bytes + tile_rows * strip * sizeof(BlockQ4K);
  F32x16 fields[tile_rows];
  for (int row = 0; row < rows; ++row) {
    fields[row] = DealtQ4K(stored + row * row_bytes).offsets * 0x1p-4F;
  }
  keep_in_memory(fields);
  for (int row = 0; row < rows; ++row, stored += row_bytes, next += sizeof(BlockQ4K)) {
    for (size_t at = 0; at < sizeof(BlockQ4K); at += 64) {
      __builtin_prefetch(next + at, 0, 2);
    }
    unroll<strip_groups>([&]<int g>() __attribute__((always_inline)) {
      const auto bytes = bits_as<Words>(
          _mm512_cvtepu8_epi16(load<__m256i>(reinterpret_cast<const BlockQ4K*>(stored)->nibbles + g / 2 * 32)));
      const Words places = (g % 2 == 0 ? bytes + bytes : bytes >> 3) | 1;
      const auto* field = reinterpret_cast<const float*>(fields + row) + 2 * g;
      const U32x16 table = bits_as<U32x16>(every_code * field[0] - field[1]) + 0x8000;
      groups[g][row] = bits_as<U32x16>(_mm512_permutexvar_epi16(bits_as<__m512i>(places), bits_as<__m512i>(table)));
    });
  }
}

// Adds the products of the widened weights, which start at `column`, with one or two panels from `token` on. Registers
// 0 to 3 hold sums, 4 and 5 weights, and 6 and 7 tokens. A short panel's missing tokens are whatever follows it in
// memory, and nobody reads their results.
template <int panels>
void multiply_squares(TileUnit& unit, const Multiply& job, int token, int column, int groups, Room& room) {
  Square(*sums)[2] = room.sums + token / side;
  const std::byte* pairs[panels];
  int64_t strides[panels];
  unroll<panels>([&]<int p>() __attribute__((always_inline)) {
    const int first = token + p * side;
    strides[p] = int64_t{4} * (job.tokens - first < side ? job.tokens - first : side);
    pairs[p] = job.panels + panel_bytes(first, job.shape.columns) + column / 2 * strides[p];
  });
  unroll<2 * panels>([&]<int i>() __attribute__((always_inline)) {
    column == 0 ? unit.clear<i>() : unit.load<i>(sums[i / 2][i % 2]);
  });
  for (int group = 0; group < groups; ++group) {
    unroll<2 * panels>([&]<int i>() __attribute__((always_inline)) {
      constexpr int p = i / 2;
      if constexpr (i % 2 == 0) {
        unit.stream<6 + p>(pairs[p], strides[p]);
        pairs[p] += side * strides[p];
      }
      if constexpr (p == 0) {
        unit.load<4 + i>(room.weights[group] + i * side);
      }
      unit.multiply<i, 4 + i % 2, 6 + p>();
    });
  }
  unroll<2 * panels>([&]<int i>() __attribute__((always_inline)) { unit.store<i>(sums[i / 2][i % 2]); });
}

void write_sums(const Multiply& job, int row, const Room& room) {
  for (int first = 0; first < job.tokens; first += side) {
    for (int half = 0; half < 2; ++half) {
      Square square;
      unroll<side>([&]<int i>() __attribute__((always_inline)) { square[i] = room.sums[first / side][half][i]; });
      transpose(square);
      unroll<side>([&]<int t>() __attribute__((always_inline)) {
        if (first + t < job.tokens) {
          store(job.out + int64_t{first + t} * job.out_stride + row + half * side, square[t]);
        }
      });
    }
  }
}

void multiply_panels(const Multiply& job) {
  void (*widen)(const Multiply&, int, int, U32x16(*)[tile_rows]) = nullptr;
  for_type<Avx512>(
      job.shape.type, []<class>() {},
      [&]<class Unpacker>() {
        if constexpr (std::is_same_v<Unpacker, UnpackQ4K<Avx512>>) {
          widen = widen_q4_k;
        } else {
          widen = widen_strip<Unpacker>;
        }
      });
  Room& room = *reinterpret_cast<Room*>(job.tile);
  TileUnit unit;
  for (int row = 0; row < job.shape.rows; row += tile_rows) {
    for (int column = 0; column < job.shape.columns; column += depth) {
      const int groups = (job.shape.columns - column < depth ? job.shape.columns - column : depth) / group_size;
      for (int group = 0; group < groups; group += strip_groups) {
        widen(job, row, column / strip_size + group / strip_groups, room.weights + group);
      }
      for (int token = 0; token < job.tokens; token += 2 * side) {
        (job.tokens - token > side ? multiply_squares<2> : multiply_squares<1>)(unit, job, token, column, groups, room);
      }
    }
    write_sums(job, row, room);
  }
}

}  // namespace

const Kernels& amx_kernels() {
  static const Kernels kernels = [] {
    Kernels table = avx512_kernels();
    table.name = "amx";
    // Widening a weight takes about as many instructions as multiplying it by one block of tokens.
    table.least_tiled_tokens = [](TensorType type) {
      constexpr int second_block = Avx512Dealt<DealtQ4K>::most_tokens + 1;
      const int least = avx512_kernels().least_tiled_tokens(type);
      return least < second_block ? least : second_block;
    };
    table.pack_panel = pack_panel;
    table.multiply_panels = multiply_panels;
    return table;
  }();
  return kernels;
}

}  // namespace sluice::cpu
