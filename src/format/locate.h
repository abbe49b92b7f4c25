// Works out from a tensor, and from the scales beside it, where a matrix lies and how it is packed.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "format/packing.h"
#include "format/quantisation.h"
#include "format/tensor_names.h"

namespace sluice {

class Locator {
 public:
  // Both must outlive this.
  Locator(const TensorTable& tensors, const Quantisation& quantisation)
      : tensors_(tensors), quantisation_(quantisation) {}

  // Every byte that the matrix needs lies inside one of the tensors. Fails where Sluice lacks the format, or where the
  // tensors do not fit together.
  StoredMatrix locate(const TensorSlice& slice) const;

 private:
  std::shared_ptr<const Packing> share(const Packing& packing) const;

  const TensorTable& tensors_;
  const Quantisation& quantisation_;
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const Packing>> packings_;  // each once
  mutable std::once_flag widening_noted_;
};

}  // namespace sluice
