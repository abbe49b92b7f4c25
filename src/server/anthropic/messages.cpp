#include "server/anthropic/messages_request.h"
#include "server/anthropic/messages_writer.h"
#include "server/routes.h"
#include "server/service.h"

namespace sluice::server {
namespace {

void create_message(Exchange& exchange, const Service& service) {
  service.generate(exchange, [&](const Field& body) {
    return Translation{read_messages_request(body, service.card().vocabulary),
                       std::make_unique<MessagesWriter>(service.card().name)};
  });
}

// A prompt longer than the context is counted too: that is how a client learns of it.
void count_tokens(Exchange& exchange, const Service& service) {
  size_t tokens = 0;
  exchange.with_json(
      [&](const Json& body) { tokens = service.codec().encode(read_messages_chat(Field(body))).size(); });
  exchange.reply({{"input_tokens", tokens}});
}

}  // namespace

void add_messages_routes(Routes& routes, const Service& service) {
  routes.push_back({"POST", "/v1/messages", [&service](Exchange& exchange) { create_message(exchange, service); }});
  routes.push_back(
      {"POST", "/v1/messages/count_tokens", [&service](Exchange& exchange) { count_tokens(exchange, service); }});
}

}  // namespace sluice::server
