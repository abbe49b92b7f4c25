// Every kernel, as the host function that launches it. Pointers are to GPU memory.
// Code that nvcc compiles has no designated initialisers: version 12.0 silently drops some of them.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "backend/operations.h"
#include "cuda/kernels/layout.h"
#include "cuda/launcher.h"

namespace sluice::cuda {

// probes.cu

// Does nothing but carry the launcher's stamp.
void launch_stamp(Launcher& launcher);
// The virtual architecture, such as 90, of the code that the driver chose for this card.
int loaded_architecture();
void launch_read(Launcher& launcher, std::span<std::byte> memory);

// rearrange.cu

// Turns rows in a file's layout into strips. Not for F32.
void launch_rearrange(cudaStream_t stream, const MatrixShape& shape, const std::byte* stored, std::byte* strips);

// rows.cu

// The x of a product: norm(values), or silu(gates) . values where there are gates.
struct Input {
  Rows values;
  Norm norm;
  const float* gates = nullptr;  // as values
};

void launch_embed(Launcher& launcher, const Embed& op, const int32_t* tokens);
void launch_gather(Launcher& launcher, const GatherOutputs& op, const int32_t* rows);
void launch_stage(Launcher& launcher, const Input& input, const StagedRows& staged);
// Adds each token's weighted `expert_outputs`, which are [tokens, chosen, width], to the residual.
void launch_combine(Launcher& launcher, const MixExperts& op, const float* expert_outputs);

// A "pair" is a token and one of its experts, numbered token * chosen + slot.

enum class ExpertMatrix { gate, up, down };

// A Projection as kernels take it.
struct Product {
  Strips matrix;  // for experts, `data` comes from their table
  float* out = nullptr;
  const float* bias = nullptr;
  float scale = 1;
  bool accumulate = false;
  ExpertMatrix expert_matrix = ExpertMatrix::gate;
};

// Products of one input, which share a launch.
struct Products {
  std::array<Product, 3> list;
  int count = 0;

  void add(const Product& product) { list.at(count++) = product; }
  std::span<const Product> all() const { return std::span(list).first(count); }

  // Blocks of `block_rows` rows that cover each matrix in turn.
  int blocks(int block_rows) const {
    int sum = 0;
    for (const Product& product : all()) {
      sum += ceil_div(product.matrix.rows, block_rows);
    }
    return sum;
  }
};

// narrow_product.cu: for so few tokens that reading the weights is all the cost.

void launch_row_products(Launcher& launcher, const Products& products, const Input& row);
void launch_narrow_products(Launcher& launcher, const Products& products, const StagedRows& staged, int rows);
// Writes one row of each product for each pair.
void launch_expert_gate_up(Launcher& launcher, const MixExperts& op, const Products& gate_up);
// Must come right after launch_expert_gate_up.
void launch_expert_down(Launcher& launcher, const MixExperts& op, const Input& hidden);

// tile_product.cu: for many tokens.

inline constexpr int tile_tokens = 64;
inline constexpr int tile_rows = 8 * strip_rows;

// Up to `tile_tokens` entries of ExpertGroups::pairs that share an expert.
struct PairTile {
  int expert;
  int first;
  int count;
};

struct ExpertGroups {
  int32_t* pairs = nullptr;   // [tokens * chosen], by expert
  PairTile* tiles = nullptr;  // [tile_count]; those to spare are empty
  int tile_count = 0;
};

constexpr int most_pair_tiles(int pairs, int experts) {
  return pairs / tile_tokens + (pairs < experts ? pairs : experts);
}

// The products must be of one type, as must those below.
void launch_tile_products(Launcher& launcher, const Products& products, const StagedRows& staged, int rows);
// Writes one row of each product for each pair, from staged row pair / pairs_per_row.
void launch_grouped_products(Launcher& launcher, const Products& products, const StagedRows& staged, int pairs_per_row,
                             const ExpertGroups& groups, const ExpertWeights* table);

// routing.cu

// `logits` is scratch: [tokens, experts].
void launch_route(Launcher& launcher, const Route& op, float* logits);
void launch_group_pairs(Launcher& launcher, const MixExperts& op, const ExpertGroups& groups);

// attend_token.cu and attend_chunk.cu

// A StepSequence in GPU memory.
struct SequenceEntry {
  int32_t first_row;
  int32_t tokens;
  int32_t position;
  int32_t first_page;  // in Sequences::pages
};

struct Sequences {
  const SequenceEntry* entries = nullptr;
  const int32_t* pages = nullptr;
  int count = 0;
  int most_tokens = 0;
};

// Where the blocks that share a long sequence leave their parts of its attention.
struct SplitScratch {
  float* parts = nullptr;        // [multiprocessors, split_part_floats]
  uint32_t* arrivals = nullptr;  // [multiprocessors]; zero between kernels
};

inline constexpr int split_part_floats = 8 * (head_size_limit + 4);

// For sequences with one new token each.
void launch_attend_tokens(Launcher& launcher, const Attend& op, const Sequences& sequences,
                          const SplitScratch& scratch);
// `queries` is scratch: op.queries in half precision.
void launch_attend_chunks(Launcher& launcher, const Attend& op, const Sequences& sequences, Eight* queries);

}  // namespace sluice::cuda
