#include "cpu/cpu_backend.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/machine.h"
#include "cpu/attention.h"
#include "cpu/blend.h"
#include "cpu/feed_forward.h"
#include "cpu/latent_operations.h"
#include "cpu/products.h"
#include "cpu/recurrent.h"
#include "cpu/routing.h"
#include "format/dequantise.h"

namespace sluice::cpu {
namespace {

class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(uint64_t bytes) : pages_(bytes) {}
  std::byte* data() const override { return pages_.data(); }
  void release_from(uint64_t offset) override { pages_.release_from(offset); }

 private:
  Pages pages_;
};

// Small matrices share slabs, so that they too lie in huge pages.
constexpr uint64_t slab_bytes = 512 * mib;

// Attention stores all of a step's tokens before any attends, so each may pose as a sequence. Its context is then cut
// into the parts that it would be alone.
Step token_by_token(Step step, std::vector<StepSequence>& singles) {
  singles.clear();
  for (const StepSequence& sequence : step.sequences) {
    for (int token = 0; token < sequence.tokens; ++token) {
      singles.push_back({1, sequence.position + token, sequence.pages, sequence.window_pages, sequence.state});
    }
  }
  step.sequences = singles;
  return step;
}

class CpuBackend final : public Backend, private RecurrentOperations {
 public:
  CpuBackend(const Kernels& kernels, int threads)
      : work_(kernels, threads), recurrent_kernels_(recurrent_kernels_named(kernels.name)) {}

  std::string description() const override {
    const int threads = work_.pool.threads();
    return fmt::format("{}, {} thread{}, {}", processor_name(), threads, threads == 1 ? "" : "s", work_.kernels.name);
  }

  bool in_host_memory() const override { return true; }

  double measure_bytes_per_s(uint64_t bytes) override {
    constexpr uint64_t task_bytes = 2 * mib;
    const int tasks = std::max(1, static_cast<int>(bytes / task_bytes));
    const Pages pages(tasks * task_bytes);
    work_.pool.for_each(tasks, [&](int task, int) { std::memset(pages.data() + task * task_bytes, 1, task_bytes); });
    double best_s = 1e9;
    for (int pass = 0; pass < 5; ++pass) {
      const double start_s = now_s();
      work_.pool.for_each(tasks, [&](int task, int) {
        work_.kernels.sum(reinterpret_cast<const float*>(pages.data() + task * task_bytes), task_bytes / sizeof(float));
      });
      best_s = std::min(best_s, now_s() - start_s);
    }
    return static_cast<double>(pages.size_bytes()) / best_s;
  }

  std::unique_ptr<Buffer> allocate(uint64_t bytes, const Label& /*label*/) override {
    return std::make_unique<HostBuffer>(bytes);
  }

  void upload(void* to, std::span<const std::byte> from) override {
    std::ranges::copy(from, static_cast<std::byte*>(to));
  }

  void download(std::span<std::byte> to, const void* from) override {
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.data());
  }

  Matrix place(const MatrixShape& shape, ReadBytes read) override {
    if (slabs_.empty() || slab_used_bytes_ + shape.bytes() > slabs_.back().size_bytes()) {
      slabs_.emplace_back(std::max(slab_bytes, shape.bytes()));
      slab_used_bytes_ = 0;
    }
    std::byte* data = slabs_.back().data() + slab_used_bytes_;
    slab_used_bytes_ += round_up(shape.bytes(), 64);
    read(0, {data, shape.bytes()});
    return {shape, data};
  }

  uint64_t scratch_bytes(const StepLimits& limits) const override {
    return operation_bytes(limits) + all_panel_bytes(limits) + RotaryTable::bytes_for(limits) +
           work_.thread_pages.size_bytes();
  }

  void reserve(const StepLimits& limits) override {
    work_.scratch.reserve(operation_bytes(limits));
    work_.panels.reserve(all_panel_bytes(limits));
    angles_.reserve(limits);
  }

  void run(const Step& step, FunctionRef<void()> issue) override {
    step_ = step;
    work_.verifies = step.routine == Routine::verify;
    work_.in_bulk = step.in_bulk && !work_.verifies;
    attended_ = work_.verifies ? token_by_token(step, singles_) : step;
    angles_.forget();
    issue();
    clock_.enter(Phase::other);
  }

  void embed(const Embed& op) override {
    work_.for_each_row(op.out.count, [&](int row) {
      const std::span<float> out(row_of(op.out, row), op.out.width);
      dequantise(op.table.shape.type, op.table.data + step_.tokens[row] * op.table.shape.row_bytes(), out);
      for (float& value : out) {
        value *= op.scale;
      }
    });
  }

  void gather_outputs(const GatherOutputs& op) override {
    for (int row = 0; row < op.out.count; ++row) {
      std::copy_n(row_of(op.in, step_.output_rows[row]), op.in.width, row_of(op.out, row));
    }
  }

  void project(const Project& op) override {
    const bool as_strips = std::ranges::any_of(
        op.projections, [&](const Projection& projection) { return work_.reads_strips(projection.matrix.shape.type); });
    const std::span<const Input> inputs = prepare_inputs(cleared(), op.in, op.norm, as_strips);
    std::array<Product, most_projections> products;
    for (size_t i = 0; i < op.projections.size(); ++i) {
      products.at(i) = {op.projections[i], inputs};
    }
    multiply(work_, work_.kernels, std::span(products).first(op.projections.size()));
  }

  void blend(const Blend& op) override { cpu::blend(work_, op); }
  void attend(const Attend& op) override { cpu::attend(cleared(), angles_, attended_, op); }
  void gated_mlp(const GatedMlp& op) override { cpu::gated_mlp(cleared(), op); }
  void route(const Route& op) override { cpu::route(cleared(), step_, op); }
  void mix_experts(const MixExperts& op) override { cpu::mix_experts(cleared(), op); }
  LatentOperations& latent() override { return latent_; }

  RecurrentOperations& recurrent() override { return *this; }
  void convolve(const Convolve& op) override { cpu::convolve(work_, recurrent_kernels_, step_, op); }
  void scan(const Scan& op) override { cpu::scan(work_, recurrent_kernels_, step_, op); }

  void enter(Phase phase) override { clock_.enter(phase); }
  PhaseTimes take_times() override { return clock_.take(); }

 private:
  static int widest_input(const StepLimits& limits) {
    return std::max({limits.width, limits.heads * limits.head_size, limits.input_width});
  }

  uint64_t all_panel_bytes(const StepLimits& limits) const {
    const uint64_t columns = std::max(widest_input(limits), limits.latent_heads * limits.latent_width);
    return work_.has_panels() ? std::max(panel_bytes(limits.tokens, columns), feed_forward_panel_bytes(limits)) + 64
                              : 0;
  }

  uint64_t operation_bytes(const StepLimits& limits) const {
    return std::max({Operand::bytes_for(limits.tokens, widest_input(limits)), attention_scratch_bytes(limits),
                     feed_forward_scratch_bytes(limits), latent_.scratch_bytes(limits)});
  }

  // No scratch outlives its operation.
  Workspace& cleared() {
    work_.scratch.clear();
    return work_;
  }

  Workspace work_;
  const RecurrentKernels& recurrent_kernels_;
  RotaryTable angles_;
  Step step_;
  Step attended_;  // the same, as attention takes it
  std::vector<StepSequence> singles_;
  HostLatentOperations latent_{work_, step_, attended_};
  PhaseClock clock_;
  std::vector<Pages> slabs_;
  uint64_t slab_used_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Backend> open_backend(const std::string& isa, int threads) {
  return std::make_unique<CpuBackend>(kernels_named(isa), threads);
}

}  // namespace sluice::cpu
