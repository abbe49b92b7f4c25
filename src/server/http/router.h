// Finds a request's route, or what its sender may have meant.
#pragma once

#include <string>
#include <string_view>

#include "server/http/exchange.h"

namespace sluice::server {

// HEAD goes where GET does. A whole path wins over one that ends in *, and the longer of those over the shorter.
// Fails with Fault::not_found or Fault::wrong_method.
const Route& find_route(const Routes& routes, std::string_view method, std::string_view path);

// For the Allow header, such as "GET, HEAD"; empty for a path that has no route.
std::string allowed_methods(const Routes& routes, std::string_view path);

}  // namespace sluice::server
