#include <algorithm>

#include <nlohmann/json.hpp>

#include "app/commands.h"
#include "base/json.h"
#include "base/log.h"
#include "base/sizes.h"
#include "hub/lookup.h"
#include "hub/settings.h"

namespace sluice {
namespace {

void print_as_json(const std::vector<hub::CachedModel>& models) {
  Json rows = Json::array();
  for (const hub::CachedModel& model : models) {
    rows.push_back({{"model", model.name.text()},
                    {"path", model.path.string()},
                    {"bytes", model.bytes},
                    {"complete", model.is_complete}});
  }
  fmt::print("{}\n", format_json(rows));
}

void print_table(const std::vector<hub::CachedModel>& models) {
  size_t name_columns = 0;
  for (const hub::CachedModel& model : models) {
    name_columns = std::max(name_columns, model.name.text().size());
  }
  for (const hub::CachedModel& model : models) {
    fmt::print("{:<{}}  {:>8}{}\n", model.name.text(), name_columns, format_size(model.bytes),
               model.is_complete ? "" : "  incomplete");
  }
}

void list(bool json) {
  const std::filesystem::path cache = hub::settings_from_environment().cache;
  const std::vector<hub::CachedModel> models = hub::list_models(cache);
  if (json) {
    print_as_json(models);
  } else if (models.empty()) {
    note("{} holds no models. Download one with `sluice pull org/repo`.", cache.string());
  } else {
    print_table(models);
  }
}

}  // namespace

void add_list_command(Command& program) {
  Command command = program.subcommand("list", "List the downloaded models");
  auto& json = command.state<bool>();
  command.flag("--json", json, "Print [{model, path, bytes, complete}]");
  command.footer(hub::environment_help);
  command.action([&json] { list(json); });
}

}  // namespace sluice
