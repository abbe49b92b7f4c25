// Prints how fast the first GPU multiplies by a matrix of each type, and how fast experts of that type cross to it.
#include <algorithm>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "backend/buffer_pool.h"
#include "base/error.h"
#include "base/sizes.h"
#include "cuda/cuda_backend.h"

namespace sluice {
namespace {

// Even at under two bits a weight, the matrix is twice as large as an H100's L2 cache.
constexpr int rows = 65536;
constexpr int columns = 8192;
constexpr int most_tokens = 512;
constexpr StepLimits limits{.tokens = most_tokens,
                            .sequences = 1,
                            .context = most_tokens,
                            .width = columns,
                            .heads = 1,
                            .kv_heads = 1,
                            .head_size = width_multiple,
                            .experts = 1,
                            .chosen_experts = 1};

// Any bytes will do, as no kernel branches on a weight. They must vary, or a codebook's look-ups would all coincide.
void fill_randomly(std::span<std::byte> out) {
  static const std::vector<std::byte> noise = [] {
    std::vector<std::byte> bytes(mib);
    std::ranges::generate(bytes, [random = std::mt19937()]() mutable { return static_cast<std::byte>(random()); });
    return bytes;
  }();
  for (size_t done = 0; done < out.size(); done += noise.size()) {
    std::memcpy(out.data() + done, noise.data(), std::min(noise.size(), out.size() - done));
  }
}

double least_of_three_s(FunctionRef<void()> work) {
  double least_s = std::numeric_limits<double>::infinity();
  for (int attempt = 0; attempt < 3; ++attempt) {
    const double start_s = now_s();
    work();
    least_s = std::min(least_s, now_s() - start_s);
  }
  return least_s;
}

double product_s(Accelerator& gpu, const Matrix& matrix, int tokens) {
  const int repeats = tokens == most_tokens ? 3 : 30;
  std::vector<float> values(size_t{1} * tokens * columns);
  std::ranges::generate(values,
                        [random = std::mt19937()]() mutable { return std::normal_distribution<float>()(random); });
  const std::unique_ptr<Buffer> in = gpu.allocate(values.size() * sizeof(float), "bench");
  const std::unique_ptr<Buffer> out = gpu.allocate(sizeof(float) * tokens * rows, "bench");
  gpu.upload(in->data(), std::as_bytes(std::span(values)));
  const Projection projection{.matrix = matrix, .out = {reinterpret_cast<float*>(out->data()), tokens, rows}};
  const Project op{.in = {reinterpret_cast<float*>(in->data()), tokens, columns}, .projections = {&projection, 1}};
  const auto work = [&] {
    for (int i = 0; i < repeats; ++i) {
      gpu.project(op);
    }
    gpu.finish();
  };
  return least_of_three_s(work) / repeats;
}

double crossing_bytes_per_s(Accelerator& gpu, ExpertLink& link, TensorType type) {
  constexpr int experts = 16;
  const ExpertShapes shapes{{type, 768, 2048}, {type, 768, 2048}, {type, 2048, 768}};
  const uint64_t matrix_bytes = shapes.up.bytes();
  const uint64_t bytes = 3 * matrix_bytes * experts;
  const PoolBuffer pinned = gpu.pool().acquire(bytes + 4 * kib, BufferKind::upload, "bench");
  fill_randomly({pinned.data(), bytes});
  const std::unique_ptr<Buffer> slots = gpu.allocate(gpu.slot_bytes(shapes) * experts, "bench");
  std::vector<Crossing> crossings;
  for (int i = 0; i < experts; ++i) {
    const std::byte* from = pinned.data() + 3 * matrix_bytes * i;
    crossings.push_back(
        {{from, from + matrix_bytes, from + 2 * matrix_bytes}, slots->data() + gpu.slot_bytes(shapes) * i});
  }
  return static_cast<double>(bytes) / least_of_three_s([&] { link.await(link.send(shapes, crossings)); });
}

void print_speeds() {
  const std::unique_ptr<Accelerator> gpu = cuda::open_backend(0, std::nullopt);
  gpu->reserve(limits);
  const std::unique_ptr<ExpertLink> link = gpu->open_link(limits);
  fmt::print("{}, which reads {:.0f} GB/s\n\n", gpu->description(), gpu->measure_bytes_per_s(2 * gib) / 1e9);
  fmt::print("| Type | 1 token, GB/s | 1 token, µs | 8 tokens, µs | 512 tokens, TFLOP/s | Crossing, GB/s |\n");
  for (const TypeLayout& layout : type_layouts) {
    const MatrixShape shape{layout.type, rows, columns};
    const Matrix matrix = gpu->place(shape, [](uint64_t /*offset*/, std::span<std::byte> out) { fill_randomly(out); });
    const double one_s = product_s(*gpu, matrix, 1);
    fmt::print("| {} | {:.0f} | {:.0f} | {:.0f} | {:.0f} | {:.0f} |\n", layout.name, shape.bytes() / one_s / 1e9,
               one_s * 1e6, product_s(*gpu, matrix, 8) * 1e6,
               2.0 * most_tokens * shape.weights() / product_s(*gpu, matrix, most_tokens) / 1e12,
               crossing_bytes_per_s(*gpu, *link, layout.type) / 1e9);
  }
}

}  // namespace
}  // namespace sluice

int main() {
  try {
    sluice::print_speeds();
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "gpu_products: {}\n", error.what());
    return 1;
  }
}
