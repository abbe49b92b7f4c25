// A back end, with a seeded source of inputs and the means to move them in and out of its memory.
#pragma once

#include <memory>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/reference.h"

namespace sluice::testing {

// Large enough to matter, so that a norm which drops it fails.
inline constexpr float test_epsilon = 0.05F;

class Rig {
 public:
  explicit Rig(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {}

  Backend& backend() { return *backend_; }
  std::mt19937& random() { return random_; }

  std::vector<float> uniform(size_t count, float low, float high);
  // Every code and group factor is random. A product with such a matrix is about as large as its input.
  // With `every_byte`, only the scales of a quantised type are random.
  Weights random_weights(const MatrixShape& shape, std::optional<std::byte> every_byte = {});
  std::vector<float> random_norm_weight(int width) { return uniform(width, 0.5F, 1.5F); }

  Matrix place(const Weights& weights);
  Norm place_norm(const std::vector<float>& weight);
  Rows rows(const std::vector<float>& values, int width);
  // Filled with NaN, so that an output left unwritten shows.
  Rows blank_rows(int count, int width);
  std::vector<float> fetch(const Rows& rows) { return fetch(rows.data, static_cast<size_t>(rows.count) * rows.width); }

  // A copy in the back end's memory, for the life of the rig; null if there is nothing to copy.
  template <class T>
  T* copy(const std::vector<T>& values) {
    return reinterpret_cast<T*>(copy_bytes(std::as_bytes(std::span(values))));
  }

  template <class T>
  std::vector<T> fetch(const T* from, size_t count) {
    std::vector<T> values(count);
    backend_->download(std::as_writable_bytes(std::span(values)), from);
    return values;
  }

 private:
  std::byte* copy_bytes(std::span<const std::byte> bytes);

  std::unique_ptr<Backend> backend_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::mt19937 random_{1};
};

// Limits with room for `tokens` rows of `width`, and the least of all else.
StepLimits plain_limits(int tokens, int width);

}  // namespace sluice::testing
