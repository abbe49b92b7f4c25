#include "hub/pull.h"

#include <nlohmann/json.hpp>

#include "app/commands.h"
#include "base/json.h"
#include "base/log.h"
#include "base/sizes.h"

namespace sluice {
namespace {

struct PullOptions {
  std::string model;
  bool json = false;
};

void pull(const PullOptions& options) {
  const hub::Request request{.name = hub::parse_model_name(options.model)};
  const auto [model, downloaded_bytes] = hub::pull_model(hub::settings_from_environment(), request);
  if (options.json) {
    fmt::print("{}\n", format_json({{"model", model.name.text()},
                                    {"path", model.path.string()},
                                    {"bytes", model.bytes},
                                    {"downloaded_bytes", downloaded_bytes}}));
    return;
  }
  note("{} ({}) is {}in the cache", model.name.text(), format_size(model.bytes),
       downloaded_bytes > 0 ? "" : "already ");
  fmt::print("{}\n", model.path.string());
}

}  // namespace

void add_pull_command(Command& program) {
  // Any command that takes a MODEL may download it, so the program's own help lists the variables too.
  program.footer(hub::environment_help);
  Command command = program.subcommand("pull", "Download a model, or bring it up to date, and print its path");
  auto& options = command.state<PullOptions>();
  command.argument("MODEL", options.model, "org/repo, or org/repo:TAG for one of its GGUFs (default: Q4_K_M)");
  command.flag("--json", options.json, "Print {model, path, bytes, downloaded_bytes}");
  command.footer(hub::environment_help);
  command.action([&options] { pull(options); });
}

}  // namespace sluice
