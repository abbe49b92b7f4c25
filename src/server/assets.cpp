// The files that the build put inside the program: see cmake/Embed.cmake.
#include <string>
#include <string_view>
#include <utility>

#include "server/routes.h"

namespace sluice::embedded {

extern const std::string_view dashboard_html;
extern const std::string_view dashboard_js;
extern const std::string_view dashboard_css;
extern const std::string_view dashboard_svg;
extern const std::string_view openapi_json;

}  // namespace sluice::embedded

namespace sluice::server {
namespace {

// The page loads its own files alone, and only DOMPurify may turn a string into elements. It may call any address,
// as its user can point it at another server.
constexpr const char* content_security_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src http: https:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types dompurify";

Route asset(std::string path, std::string_view content_type, std::string_view bytes) {
  const auto send = [content_type, bytes](Exchange& exchange) {
    exchange.reply(200, content_type, bytes,
                   {{"Content-Security-Policy", content_security_policy},
                    {"Referrer-Policy", "no-referrer"},
                    // A page that outlived its server's upgrade would misread the new one.
                    {"Cache-Control", "no-cache"}});
  };
  return {.method = "GET", .path = std::move(path), .handler = send, .access = Route::Access::open};
}

}  // namespace

void add_asset_routes(Routes& routes) {
  routes.push_back(asset("/", "text/html; charset=utf-8", embedded::dashboard_html));
  routes.push_back(asset("/dashboard.js", "text/javascript; charset=utf-8", embedded::dashboard_js));
  routes.push_back(asset("/dashboard.css", "text/css; charset=utf-8", embedded::dashboard_css));
  routes.push_back(asset("/icon.svg", "image/svg+xml", embedded::dashboard_svg));
  routes.push_back(asset("/openapi.json", "application/json", embedded::openapi_json));
}

}  // namespace sluice::server
