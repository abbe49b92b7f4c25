#include "cpu/products.h"

#include <algorithm>
#include <array>
#include <utility>

namespace sluice::cpu {
namespace {

// From this many tokens on, unpacking a tile costs less than unpacking every row for every token.
constexpr int least_tiled_tokens = 4;
// The weights of one decode task: small enough for the threads to end together, large enough to hide a claim's cost.
constexpr uint64_t task_weight_bytes = 24 * kib;

// How one product is cut into tasks, each some rows of the matrix by some tokens.
struct Cut {
  int first_task;
  int rows;
  int tokens;
  int row_tasks;
  bool tiled;
};

struct Task {
  int product;
  int first_row;
  int rows;
  int first_token;
  int tokens;
  int stride;  // between two tokens' results
  bool tiled;
};

Cut cut_product(const MatrixShape& shape, int tokens, bool tiled, int row_multiple, int first_task) {
  Cut cut{first_task, tile_rows, tokens, 0, tiled};
  if (tiled) {
    cut.tokens = ceil_div(tokens, ceil_div(tokens, task_results / tile_rows));
  } else {
    const auto rows = static_cast<int>(std::min<uint64_t>(task_weight_bytes / shape.row_bytes(), 256));
    cut.rows = std::max(row_multiple, round_down(rows, row_multiple));
  }
  cut.row_tasks = ceil_div(shape.rows, cut.rows);
  return cut;
}

const MatrixShape& shape_of(const Product& product) { return product.projection.matrix.shape; }
const MatrixShape& shape_of(const GatedProduct& product) { return product.up.shape; }

// Neighbouring tasks take neighbouring rows, so a thread reads its weights in one stream and keeps its inputs cached.
template <class AnyProduct, class Body>
void for_each_task(Workspace& work, std::span<const AnyProduct> products, int row_multiple, const Body& body) {
  std::array<Cut, expert_limit> cuts;
  int tasks = 0;
  for (size_t i = 0; i < products.size(); ++i) {
    const auto tokens = static_cast<int>(products[i].inputs.size());
    const bool tiled = tokens >= (work.in_bulk ? 1 : least_tiled_tokens);
    cuts[i] = cut_product(shape_of(products[i]), tokens, tiled, row_multiple, tasks);
    tasks += tokens == 0 ? 0 : cuts[i].row_tasks * ceil_div(tokens, cuts[i].tokens);
  }
  const auto run_task = [&](int task, int thread) {
    const Cut* cut =
        std::ranges::upper_bound(cuts.data(), cuts.data() + products.size(), task, {}, &Cut::first_task) - 1;
    const auto product = static_cast<int>(cut - cuts.data());
    const int row = (task - cut->first_task) % cut->row_tasks * cut->rows;
    const int token = (task - cut->first_task) / cut->row_tasks * cut->tokens;
    body(Task{product, row, std::min(cut->rows, shape_of(products[product]).rows - row), token,
              std::min(cut->tokens, static_cast<int>(products[product].inputs.size()) - token), round_up(cut->rows, 16),
              cut->tiled},
         work.scratch_of(thread));
  };
  if (ExpertFeed* feed = std::exchange(work.waiting_feed, nullptr)) {
    work.pool.for_each(tasks, run_task, [&] { feed->meanwhile(); });
  } else {
    work.pool.for_each(tasks, run_task);
  }
}

void run_kernel(const Kernels& kernels, const Task& task, const Matrix& matrix, std::span<const Input> inputs,
                std::byte* tile, float* results) {
  const Multiply job{{matrix.shape.type, task.rows, matrix.shape.columns},
                     matrix.data + task.first_row * matrix.shape.row_bytes(),
                     inputs.data() + task.first_token,
                     task.tokens,
                     results,
                     task.stride,
                     tile};
  (task.tiled ? kernels.multiply_tiles : kernels.multiply_rows)(job);
}

void add_bias(const float* bias, const Task& task, float* __restrict results) {
  for (int i = 0; bias != nullptr && i < task.rows; ++i) {
    results[i] += bias[task.first_row + i];
  }
}

void write_out(const Projection& projection, const Task& task, float* results) {
  const float scale = projection.scale;
  for (int token = 0; token < task.tokens; ++token, results += task.stride) {
    float* __restrict out = row_of(projection.out, task.first_token + token) + task.first_row;
    add_bias(projection.bias, task, results);
    for (int i = 0; i < task.rows; ++i) {
      out[i] = projection.accumulate ? out[i] + scale * results[i] : scale * results[i];
    }
  }
}

}  // namespace

uint64_t Operand::bytes_for(uint64_t rows, int width) {
  return Scratch::bytes_for<float>(rows * width) + Scratch::bytes_for<Strip>(rows * ceil_div(width, strip_size)) +
         Scratch::bytes_for<Input>(rows);
}

Operand::Operand(Scratch& scratch, uint64_t rows, int row_width, bool as_values, bool as_strips)
    : width(row_width),
      values(as_values ? scratch.take<float>(rows * width).data() : nullptr),
      strips(as_strips ? scratch.take<Strip>(rows * ceil_div(width, strip_size)).data() : nullptr),
      inputs(scratch.take<Input>(rows)) {
  for (int row = 0; row < std::ssize(inputs); ++row) {
    inputs[row] = {values_of(row), strips_of(row)};
  }
}

void apply_norm(const Kernels& kernels, const Norm& norm, const float* in, int count, float* out) {
  if (norm.weight != nullptr) {
    for (int i = 0; i < count; i += norm.width) {
      kernels.normalise(in + i, norm.weight, norm.width, norm.epsilon, out + i);
    }
  } else if (in != out) {
    std::copy_n(in, count, out);
  }
}

std::span<const Input> prepare_inputs(Workspace& work, const Rows& in, const Norm& norm, bool as_strips) {
  const Operand operand(work.scratch, in.count, in.width, norm.weight != nullptr, as_strips);
  work.for_each_row(in.count, [&](int row) {
    float* values = norm.weight != nullptr ? operand.values_of(row) : row_of(in, row);
    apply_norm(work.kernels, norm, row_of(in, row), in.width, values);
    operand.inputs[row].values = values;
    if (as_strips) {
      work.kernels.quantise(values, 0, in.width, in.width, operand.strips_of(row));
    }
  });
  return operand.inputs;
}

void multiply(Workspace& work, const Kernels& kernels, std::span<const Product> products) {
  for_each_task(work, products, 4, [&](const Task& task, ThreadScratch& scratch) {
    const Product& product = products[task.product];
    run_kernel(kernels, task, product.projection.matrix, product.inputs, scratch.tile, scratch.results[0]);
    write_out(product.projection, task, scratch.results[0]);
  });
}

void multiply(Workspace& work, std::span<const GatedProduct> products, const Activation& activation,
              const Operand& hidden) {
  // A task makes whole groups, so it can quantise its own results and the threads need not meet in between.
  for_each_task(work, products, group_size, [&](const Task& task, ThreadScratch& scratch) {
    const GatedProduct& product = products[task.product];
    const bool has_gate = product.gate.shape.rows > 0;
    if (has_gate) {
      run_kernel(work.kernels, task, product.gate, product.inputs, scratch.tile, scratch.results[0]);
    }
    run_kernel(work.kernels, task, product.up, product.inputs, scratch.tile, scratch.results[1]);
    for (int token = 0; token < task.tokens; ++token) {
      float* gated = scratch.results[0] + token * task.stride;
      float* up = scratch.results[1] + token * task.stride;
      add_bias(product.up_bias, task, up);
      if (has_gate) {
        add_bias(product.gate_bias, task, gated);
        work.kernels.activate(activation, gated, up, task.rows);
      } else {
        std::transform(up, up + task.rows, gated, [](float x) { return x < 0 ? 0 : x * x; });
      }
      const int row = product.first_row + task.first_token + token;
      if (hidden.strips != nullptr) {
        work.kernels.quantise(gated, task.first_row, task.rows, hidden.width, hidden.strips_of(row));
      } else {
        std::copy_n(gated, task.rows, hidden.values_of(row) + task.first_row);
      }
    }
  });
}

}  // namespace sluice::cpu
