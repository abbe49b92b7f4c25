#include "app/model_argument.h"

#include "base/error.h"

namespace sluice {

std::filesystem::path resolve_model(const std::string& model, ModelFiles /*files*/) {
  std::error_code ignored;
  if (!std::filesystem::exists(model, ignored)) {
    fail("there is no file or folder named {}. Check the path.", model);
  }
  return model;
}

}  // namespace sluice
