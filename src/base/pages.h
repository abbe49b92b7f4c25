// Memory straight from the kernel, so that we decide when it becomes resident and when it stops.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"

namespace sluice {

inline constexpr uint64_t huge_page_bytes = 2 * mib;

// Zeroed, aligned to a huge page, and resident only where written, a huge page at a time.
class Pages {
 public:
  Pages() = default;
  explicit Pages(uint64_t bytes);
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  std::byte* data() const { return data_; }
  uint64_t size_bytes() const { return size_bytes_; }

  // Gives back the whole huge pages from `offset` on. They stay addressable, and read as zero.
  void release_from(uint64_t offset);

 private:
  std::byte* data_ = nullptr;
  uint64_t size_bytes_ = 0;
};

}  // namespace sluice
