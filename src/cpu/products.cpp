#include "cpu/products.h"

#include <algorithm>
#include <array>
#include <utility>

namespace sluice::cpu {
namespace {

// The weights of one decode task: few enough for the threads to end together, and many enough to hide a claim's cost.
// Where the rows are cut changes no result.
constexpr uint64_t least_task_weight_bytes = 24 * kib;
constexpr uint64_t most_task_weight_bytes = 96 * kib;
constexpr int thread_tasks = 24;
// A task's panels pass through once for every tile of weights, so they should stay in the second-level cache.
constexpr uint64_t task_panel_bytes = 512 * kib;

// How one product is cut into tasks, each some rows of the matrix by some tokens.
struct Cut {
  int first_task;
  int rows;
  int tokens;
  int row_tasks;
  bool tiled;
  int first_panel;    // counted over all products
  std::byte* panels;  // or none
};

struct Task {
  int product;
  int first_row;
  int rows;
  int first_token;
  int tokens;
  int stride;  // between two tokens' results
  bool tiled;
  const std::byte* panels;
};

void size_tasks(Cut& cut, const MatrixShape& shape, int tokens, int row_multiple, uint64_t thread_bytes) {
  cut.rows = tile_rows;
  cut.tokens = tokens;
  if (cut.panels != nullptr) {
    const int most = std::clamp<int>(task_panel_bytes / panel_bytes(1, shape.columns), 64, most_tiled_tokens);
    cut.tokens = round_up(ceil_div(tokens, ceil_div(tokens, most)), 2 * panel_tokens);
  } else if (cut.tiled) {
    cut.tokens = ceil_div(tokens, ceil_div(tokens, most_tiled_tokens));
  } else {
    const uint64_t bytes = std::clamp(thread_bytes / thread_tasks, least_task_weight_bytes, most_task_weight_bytes);
    const auto rows = static_cast<int>(std::min<uint64_t>(bytes / shape.row_bytes(), 256));
    cut.rows = std::max(row_multiple, round_down(rows, row_multiple));
  }
  cut.row_tasks = ceil_div(shape.rows, cut.rows);
}

const MatrixShape& shape_of(const Product& product) { return product.projection.matrix.shape; }
const MatrixShape& shape_of(const GatedProduct& product) { return product.up.shape; }

bool any_has_codes(const Product& product) { return has_codes(shape_of(product).type); }
bool any_has_codes(const GatedProduct& product) {
  return has_codes(product.up.shape.type) || has_codes(product.gate.shape.type);
}

// The tasks of some products. Neighbouring tasks take neighbouring rows, so a thread reads its weights in one stream
// and keeps its inputs cached.
template <class AnyProduct>
class Tasks {
 public:
  Tasks(Workspace& work, const Kernels& kernels, std::span<const AnyProduct> products, int row_multiple)
      : work_(work), products_(products) {
    work.panels.clear();
    for (int i = 0; i < std::ssize(products); ++i) {
      const MatrixShape& shape = shape_of(products[i]);
      Cut& cut = cuts_[i] = {.first_task = tasks_, .first_panel = panels_};
      cut.tiled = !work.verifies && tokens_of(i) >= (work.in_bulk ? 1 : kernels.least_tiled_tokens(shape.type));
      if (cut.tiled && kernels.pack_panel != nullptr && any_has_codes(products[i])) {
        cut.panels = find_panels(i);
      }
      size_tasks(cut, shape, tokens_of(i), row_multiple, shape.bytes() * products.size() / work.pool.threads());
      tasks_ += tokens_of(i) == 0 ? 0 : cut.row_tasks * ceil_div(tokens_of(i), cut.tokens);
    }
  }

  template <class Body>
  void run(const Body& body) {
    work_.pool.for_each(panels_, [&](int panel, int /*thread*/) { pack(panel); });
    const auto run_task = [&](int task, int thread) { body(task_at(task), work_.scratch_of(thread)); };
    if (ExpertFeed* feed = std::exchange(work_.waiting_feed, nullptr)) {
      work_.pool.for_each(tasks_, run_task, [&] { feed->meanwhile(); });
    } else {
      work_.pool.for_each(tasks_, run_task);
    }
  }

 private:
  int tokens_of(int product) const { return static_cast<int>(products_[product].inputs.size()); }

  // The product that a task or a panel belongs to.
  int product_with(int index, int Cut::* first) const {
    return std::ranges::upper_bound(cuts_.data(), cuts_.data() + products_.size(), index, {}, first) - cuts_.data() - 1;
  }

  // Projections of the same inputs share them.
  std::byte* find_panels(int product) {
    if (products_[product].inputs.data() != packed_inputs_) {
      packed_inputs_ = products_[product].inputs.data();
      panels_ += ceil_div(tokens_of(product), panel_tokens);
      last_panels_ =
          work_.panels.take<std::byte>(panel_bytes(tokens_of(product), shape_of(products_[product]).columns)).data();
    }
    return last_panels_;
  }

  void pack(int panel) const {
    const int product = product_with(panel, &Cut::first_panel);
    const int token = (panel - cuts_[product].first_panel) * panel_tokens;
    const int columns = shape_of(products_[product]).columns;
    work_.kernels.pack_panel(&products_[product].inputs[token], std::min(panel_tokens, tokens_of(product) - token),
                             columns, cuts_[product].panels + panel_bytes(token, columns));
  }

  Task task_at(int task) const {
    const int product = product_with(task, &Cut::first_task);
    const Cut& cut = cuts_[product];
    const MatrixShape& shape = shape_of(products_[product]);
    const int row = (task - cut.first_task) % cut.row_tasks * cut.rows;
    const int token = (task - cut.first_task) / cut.row_tasks * cut.tokens;
    return {product,
            row,
            std::min(cut.rows, shape.rows - row),
            token,
            std::min(cut.tokens, tokens_of(product) - token),
            round_up(cut.rows, 16),
            cut.tiled,
            cut.panels != nullptr ? cut.panels + panel_bytes(token, shape.columns) : nullptr};
  }

  Workspace& work_;
  std::span<const AnyProduct> products_;
  int tasks_ = 0;
  int panels_ = 0;
  const Input* packed_inputs_ = nullptr;
  std::byte* last_panels_ = nullptr;
  std::array<Cut, expert_limit> cuts_;
};

void run_kernel(const Kernels& kernels, const Task& task, const Matrix& matrix, std::span<const Input> inputs,
                std::byte* tile, float* results, int stride) {
  const Multiply job{{matrix.shape.type, task.rows, matrix.shape.columns},
                     matrix.data + task.first_row * matrix.shape.row_bytes(),
                     inputs.data() + task.first_token,
                     task.tokens,
                     results,
                     stride,
                     tile,
                     task.panels};
  if (task.panels != nullptr && has_codes(matrix.shape.type)) {
    kernels.multiply_panels(job);
  } else {
    (task.tiled ? kernels.multiply_tiles : kernels.multiply_rows)(job);
  }
}

// A kernel that writes a whole tile's results where they belong waits for those lines while it computes.
bool writes_in_place(const Projection& projection, const Task& task) {
  return task.tiled && task.rows == tile_rows && projection.bias == nullptr && projection.scale == 1 &&
         !projection.accumulate;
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
  Tasks(work, kernels, products, 4).run([&](const Task& task, ThreadScratch& scratch) {
    const auto& [projection, inputs] = products[task.product];
    if (writes_in_place(projection, task)) {
      float* out = row_of(projection.out, task.first_token) + task.first_row;
      return run_kernel(kernels, task, projection.matrix, inputs, scratch.tile, out, projection.out.width);
    }
    run_kernel(kernels, task, projection.matrix, inputs, scratch.tile, scratch.results[0], task.stride);
    write_out(projection, task, scratch.results[0]);
  });
}

void multiply(Workspace& work, std::span<const GatedProduct> products, const Activation& activation,
              const Operand& hidden) {
  // A task makes whole groups, so it can quantise its own results and the threads need not meet in between.
  Tasks(work, work.kernels, products, group_size).run([&](const Task& task, ThreadScratch& scratch) {
    const GatedProduct& product = products[task.product];
    const bool has_gate = product.gate.shape.rows > 0;
    if (has_gate) {
      run_kernel(work.kernels, task, product.gate, product.inputs, scratch.tile, scratch.results[0], task.stride);
    }
    run_kernel(work.kernels, task, product.up, product.inputs, scratch.tile, scratch.results[1], task.stride);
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
      }
      if (hidden.values != nullptr) {
        std::copy_n(gated, task.rows, hidden.values_of(row) + task.first_row);
      }
    }
  });
}

}  // namespace sluice::cpu
