// The three kinds of memory that sequences keep from step to step. Each is a pool of numbered, equal units.
#pragma once

#include <array>

namespace sluice {

enum class MemoryKind { page, window_page, state };

inline constexpr std::array memory_kinds{MemoryKind::page, MemoryKind::window_page, MemoryKind::state};

template <class T>
struct PerKind {
  T pages{};
  T window_pages{};
  T states{};

  T& operator[](MemoryKind kind) { return this->*member(kind); }
  const T& operator[](MemoryKind kind) const { return this->*member(kind); }
  bool operator==(const PerKind&) const = default;

 private:
  static constexpr auto member(MemoryKind kind) {
    return std::array{&PerKind::pages, &PerKind::window_pages, &PerKind::states}[static_cast<int>(kind)];
  }
};

}  // namespace sluice
