// Notes for the user, on standard error.
#pragma once

#include <cstdio>
#include <utility>

#include <fmt/core.h>

namespace sluice {

template <class... Args>
void note(fmt::format_string<Args...> message, Args&&... args) {
  // One write, so that lines from different threads do not interleave.
  std::fputs(("sluice: " + fmt::format(message, std::forward<Args>(args)...) + '\n').c_str(), stderr);
}

}  // namespace sluice
