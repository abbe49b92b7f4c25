// Many short strings in one allocation: four bytes of overhead each, where std::string has thirty-two.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/sizes.h"

namespace sluice {

class StringList {
 public:
  static constexpr uint64_t limit_bytes = 256 * mib;

  void push_back(std::string_view text) {
    if (bytes_.size() + text.size() > limit_bytes) {
      fail("the tokenizer's tokens or merges pass the limit of {}. Check that the file is whole.",
           format_size(limit_bytes));
    }
    bytes_ += text;
    bounds_.push_back(bytes_.size());
  }

  size_t size() const { return bounds_.size() - 1; }
  std::string_view operator[](size_t i) const { return {bytes_.data() + bounds_[i], bounds_[i + 1] - bounds_[i]}; }

  void shrink_to_fit() {
    bytes_.shrink_to_fit();
    bounds_.shrink_to_fit();
  }

 private:
  std::string bytes_;
  std::vector<uint32_t> bounds_{0};  // [size + 1]
};

}  // namespace sluice
