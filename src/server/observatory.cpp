#include "server/observatory.h"

#include <nlohmann/json.hpp>

#include "server/observatory/journal.h"

namespace sluice::server {

class Observatory::Parts {
 public:
  Journal journal;
};

uint64_t Observatory::memory_bytes(const Model& /*model*/) { return 2 * mib; }

Observatory::Observatory(Engine* /*engine*/) : parts_(std::make_unique<Parts>()) {}
Observatory::~Observatory() = default;

Witness& Observatory::witness() { return parts_->journal; }

void Observatory::add_routes(Routes& routes) {
  routes.push_back({"GET", "/profile", [this](Exchange& exchange) {
                      Json profile = to_json(parts_->journal.turns());
                      profile["advice"] = nullptr;
                      exchange.reply(profile);
                    }});
}

}  // namespace sluice::server
