#include "engine/stand_in_gpu.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <vector>

#include "backend/buffer_pool.h"
#include "cpu/cpu_backend.h"

namespace sluice::testing {
namespace {

uint64_t part_bytes(const MatrixShape& shape) { return round_up(shape.bytes(), 256); }

uint64_t bytes_of_slot(const ExpertShapes& shapes) {
  return part_bytes(shapes.gate) + part_bytes(shapes.up) + part_bytes(shapes.down);
}

class LazyLink final : public ExpertLink {
 public:
  LazyLink(Backend& cpu, const HostDevice& device) : cpu_(cpu), device_(device) {}

  Ticket send(const ExpertShapes& shapes, std::span<const Crossing> experts) override {
    for (const Crossing& expert : experts) {
      std::fill_n(expert.slot, bytes_of_slot(shapes), std::byte{0xFF});
    }
    sends_.push_back({shapes, {experts.begin(), experts.end()}});
    return arrived_ + sends_.size();
  }

  bool has_arrived(Ticket ticket) override {
    await(arrived_ + std::max<size_t>(sends_.size(), 4) - 4);
    return ticket <= arrived_;
  }

  void await(Ticket ticket) override {
    for (; arrived_ < ticket; ++arrived_, sends_.pop_front()) {
      const ExpertShapes& shapes = sends_.front().shapes;
      for (const Crossing& expert : sends_.front().experts) {
        std::byte* const up = expert.slot + part_bytes(shapes.gate);
        std::copy_n(expert.from.gate, shapes.gate.bytes(), expert.slot);
        std::copy_n(expert.from.up, shapes.up.bytes(), up);
        std::copy_n(expert.from.down, shapes.down.bytes(), up + part_bytes(shapes.up));
      }
    }
  }

  void move(std::byte* to, const std::byte* from, uint64_t bytes) override { std::copy_n(from, bytes, to); }

  void begin(const MixExperts& op, const Routing* guess, std::span<std::byte* const> slots, Ticket after) override {
    waves_.clear();
    results_.assign(size_t{1} * op.in.count * op.routing.chosen * op.in.width, 0);
    const int rows = op.in.count <= most_shared_tokens ? op.in.count : 0;
    sum_.assign(size_t{1} * rows * op.in.width, NAN);
    seen_ = {.routing = op.routing, .in = {op.in.data, rows, op.in.width}, .sum = {sum_.data(), rows, op.in.width}};
    if (guess != nullptr) {
      seen_.guessed = {guess->experts, size_t{1} * op.in.count * guess->chosen};
    }
    compute(op, slots, after);
  }

  SeenRouting look() override {
    if (device_.lost) {
      fail<DeviceLost>("the stand-in GPU is lost");
    }
    return seen_;
  }

  void compute(const MixExperts& op, std::span<std::byte* const> slots, Ticket after) override {
    waves_.push_back({op, {slots.begin(), slots.end()}, after});
  }

  void drain() override {
    for (const Wave& wave : std::exchange(waves_, {})) {
      await(wave.after);
      for (int pair = 0; pair < wave.op.in.count * wave.op.routing.chosen; ++pair) {
        compute_pair(wave, pair);
      }
    }
  }

  void end(const MixExperts& op, bool has_host_sum) override {
    drain();
    const int width = op.in.width;
    for (int i = 0; i < op.in.count * width; ++i) {
      for (int slot = 0; slot < op.routing.chosen; ++slot) {
        op.residual.data[i] += results_[(i / width * op.routing.chosen + slot) * width + i % width];
      }
      op.residual.data[i] += has_host_sum ? sum_[i] : 0;
    }
  }

 private:
  struct Send {
    ExpertShapes shapes;
    std::vector<Crossing> experts;
  };

  struct Wave {
    MixExperts op;
    std::vector<std::byte*> slots;
    Ticket after;
  };

  // It adds to the pair's result, so that computing one twice shows too.
  void compute_pair(const Wave& wave, int pair) {
    MixExperts op = wave.op;
    const std::byte* slot = wave.slots[op.routing.experts[pair]];
    if (slot == nullptr) {
      return;
    }
    const ExpertWeights weights{slot, slot + part_bytes(op.gate), slot + part_bytes(op.gate) + part_bytes(op.up)};
    if (const int expert = op.routing.experts[pair]; op.biases.up != nullptr) {
      op.biases = {op.biases.gate + expert * op.gate.rows, op.biases.up + expert * op.up.rows,
                   op.biases.down + expert * op.down.rows};
    }
    int32_t only = 0;
    op.in = {op.in.data + pair / op.routing.chosen * op.in.width, 1, op.in.width};
    op.residual = {results_.data() + pair * op.in.width, 1, op.in.width};
    op.routing = {&only, op.routing.weights + pair, 1};
    op.experts = 1;
    op.table = &weights;
    cpu_.mix_experts(op);
  }

  Backend& cpu_;
  const HostDevice& device_;
  std::deque<Send> sends_;
  Ticket arrived_ = 0;
  std::vector<Wave> waves_;
  std::vector<float> results_;  // [pairs, width]
  std::vector<float> sum_;
  SeenRouting seen_;
};

class PooledBuffer final : public Buffer {
 public:
  explicit PooledBuffer(PoolBuffer buffer) : buffer_(std::move(buffer)) { buffer_.mark_persistent(); }
  ~PooledBuffer() override { buffer_.discard(); }
  std::byte* data() const override { return buffer_.data(); }

 private:
  PoolBuffer buffer_;
};

class StandInGpu final : public Accelerator {
 public:
  StandInGpu(uint64_t budget_bytes, std::shared_ptr<HostDevice> device)
      : device_(std::move(device)),
        pool_(std::make_shared<BufferPool>(std::make_unique<HostAllocator>(device_),
                                           PoolSettings{.budget_bytes = budget_bytes})) {}

  std::string description() const override { return "a stand-in GPU"; }
  BufferPool& pool() override { return *pool_; }
  AcceleratorStatus status() const override {
    return {
        .description = description(), .budget_bytes = pool_->settings().budget_bytes, .pool = pool_, .timers = timers_};
  }
  bool is_lost() const override { return device_->lost; }
  uint64_t free_bytes() const override { return pool_->free_bytes(); }
  uint64_t placed_bytes(const MatrixShape& shape) const override { return pool_->class_bytes(shape.bytes()); }
  uint64_t slot_bytes(const ExpertShapes& shapes) const override { return bytes_of_slot(shapes); }
  double measure_bytes_per_s(uint64_t bytes) override { return cpu_->measure_bytes_per_s(bytes); }

  std::unique_ptr<Buffer> allocate(uint64_t bytes, const Label& label) override {
    return std::make_unique<PooledBuffer>(pool_->acquire(bytes, BufferKind::device, label));
  }
  void upload(void* to, std::span<const std::byte> from) override { cpu_->upload(to, from); }
  void download(std::span<std::byte> to, const void* from) override { cpu_->download(to, from); }
  Matrix place(const MatrixShape& shape, ReadBytes read) override {
    std::byte* data = weights_.emplace_back(allocate(shape.bytes(), "weights"))->data();
    read(0, {data, shape.bytes()});
    return {shape, data};
  }

  uint64_t scratch_bytes(const StepLimits& limits) const override { return cpu_->scratch_bytes(limits); }
  void reserve(const StepLimits& limits) override { cpu_->reserve(limits); }
  void reserve_in(const StepLimits& limits, std::byte* memory) override {
    std::fill_n(memory, scratch_bytes(limits), std::byte{0xFF});
    reserve(limits);
  }
  std::unique_ptr<ExpertLink> open_link(const StepLimits& /*limits*/) override {
    return std::make_unique<LazyLink>(*cpu_, *device_);
  }

  void run(const Step& step, FunctionRef<void()> issue) override { cpu_->run(step, issue); }
  void embed(const Embed& op) override { cpu_->embed(op); }
  void gather_outputs(const GatherOutputs& op) override { cpu_->gather_outputs(op); }
  void project(const Project& op) override { cpu_->project(op); }
  void blend(const Blend& op) override { cpu_->blend(op); }
  RecurrentOperations& recurrent() override { return cpu_->recurrent(); }
  LatentOperations& latent() override { return cpu_->latent(); }
  void attend(const Attend& op) override { cpu_->attend(op); }
  void gated_mlp(const GatedMlp& op) override { cpu_->gated_mlp(op); }
  void route(const Route& op) override { cpu_->route(op); }
  void mix_experts(const MixExperts& op) override { cpu_->mix_experts(op); }
  void enter(Phase phase) override { cpu_->enter(phase); }
  PhaseTimes take_times() override { return cpu_->take_times(); }
  std::vector<KernelSpan> take_kernels() override { return {}; }

 private:
  std::unique_ptr<Backend> cpu_ = cpu::open_backend("scalar", 1);
  std::shared_ptr<HostDevice> device_;
  std::shared_ptr<BufferPool> pool_;
  std::shared_ptr<TimerCounts> timers_ = std::make_shared<TimerCounts>();
  std::vector<std::unique_ptr<Buffer>> weights_;
};

}  // namespace

std::unique_ptr<Accelerator> open_stand_in_gpu(uint64_t budget_bytes, std::shared_ptr<HostDevice> device) {
  return std::make_unique<StandInGpu>(budget_bytes, std::move(device));
}

}  // namespace sluice::testing
