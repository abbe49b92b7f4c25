#include "app/text_input.h"

#include "base/error.h"
#include "engine/turn.h"

namespace sluice {

std::string read_text(const std::filesystem::path& path) {
  std::string text = read_whole_file(path, 16 * mib);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{} is saved as UTF-16. Save it as UTF-8.", path == "-" ? "standard input" : path.string());
  }
  return text.starts_with("\xEF\xBB\xBF") ? text.erase(0, 3) : text;
}

Placement place_for_text(const Model& model, LoadOptions options, size_t tokens, int room) {
  check_length(model, options.context.value_or(model.context), tokens, room);
  options.least_context = static_cast<int>(tokens) + room;
  return choose_placement(model, options);
}

}  // namespace sluice
