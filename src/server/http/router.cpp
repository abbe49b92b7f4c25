#include "server/http/router.h"

#include <algorithm>

#include "server/api_error.h"

namespace sluice::server {
namespace {

// How well a route's path fits: more is better, and 0 is not at all.
size_t fit(std::string_view pattern, std::string_view path) {
  if (pattern.ends_with('*')) {
    return path.starts_with(pattern.substr(0, pattern.size() - 1)) ? pattern.size() : 0;
  }
  return pattern == path ? std::string_view::npos : 0;
}

std::vector<const Route*> best_routes(const Routes& routes, std::string_view path) {
  size_t best = 1;
  for (const Route& route : routes) {
    best = std::max(best, fit(route.path, path));
  }
  std::vector<const Route*> found;
  for (const Route& route : routes) {
    if (fit(route.path, path) == best) {
      found.push_back(&route);
    }
  }
  return found;
}

std::string advice(const Routes& routes, std::string_view path) {
  const auto exists = [&](std::string_view other) { return std::ranges::count(routes, other, &Route::path) > 0; };
  if (exists("/v1" + std::string(path))) {
    return fmt::format("It is /v1{}: add /v1 to the client's base URL.", path);
  }
  if (path.starts_with("/v1/") && exists(path.substr(3))) {
    return fmt::format("It is {}: take /v1 off the client's base URL.", path.substr(3));
  }
  std::string tidy(path.substr(0, path.find_last_not_of('/') + 1));
  tidy.erase(std::unique(tidy.begin(), tidy.end(), [](char a, char b) { return a == '/' && b == '/'; }), tidy.end());
  if (exists(tidy)) {
    return fmt::format("It is {}, with no further slash.", tidy);
  }
  if (path.starts_with("/api/")) {
    return "This server has OpenAI's and Anthropic's APIs, under /v1: choose one of those in the client.";
  }
  return "/openapi.json lists the routes.";
}

}  // namespace

const Route& find_route(const Routes& routes, std::string_view method, std::string_view path) {
  const std::vector<const Route*> found = best_routes(routes, path);
  if (found.empty()) {
    fail_request(Fault::not_found, "There is no route {}. {}", path.substr(0, 100), advice(routes, path));
  }
  const auto route = std::ranges::find(found, method == "HEAD" ? "GET" : method, &Route::method);
  if (route == found.end()) {
    fail_request(Fault::wrong_method, "{} does not take {}. Use {}.", path.substr(0, 100), method.substr(0, 20),
                 found.front()->method);
  }
  return **route;
}

std::string allowed_methods(const Routes& routes, std::string_view path) {
  std::string methods;
  for (const Route* route : best_routes(routes, path)) {
    methods += (methods.empty() ? "" : ", ") + route->method + (route->method == "GET" ? ", HEAD" : "");
  }
  return methods;
}

}  // namespace sluice::server
