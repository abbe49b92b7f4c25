// Turns a refusal into a string that a test can match.
#pragma once

#include <string>

#include "base/error.h"

namespace sluice::testing {

template <class Action>
std::string error_message(Action&& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

}  // namespace sluice::testing
