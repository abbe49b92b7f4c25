// GET /v1/models and /v1/models/{id}.
#include <fmt/chrono.h>

#include "server/responses/codex_catalog.h"
#include "server/routes.h"
#include "server/service.h"

namespace sluice::server {
namespace {

Json model_json(const ModelCard& card) {
  return {{"id", card.name},
          {"object", "model"},
          {"created", card.loaded_at},
          {"owned_by", "sluice"},
          // Anthropic's clients read these three from the same list.
          {"type", "model"},
          {"display_name", card.name},
          {"created_at", fmt::format("{:%FT%TZ}", fmt::gmtime(card.loaded_at))},
          {"context_length", card.context},
          {"architecture", card.architecture},
          {"device", card.device}};
}

Json list_json(const Service& service) {
  return {{"object", "list"},
          {"data", Json::array({model_json(service.card())})},
          {"models", codex_catalog(service.card())}};
}

}  // namespace

void add_models_routes(Routes& routes, const Service& service) {
  routes.push_back({"GET", "/v1/models", [&service](Exchange& exchange) { exchange.reply(list_json(service)); }});
  // A request may call the model by any name, so every name finds it.
  routes.push_back(
      {"GET", "/v1/models/*", [&service](Exchange& exchange) { exchange.reply(model_json(service.card())); }});
}

}  // namespace sluice::server
