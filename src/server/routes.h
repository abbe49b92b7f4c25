// The server's routes, each group in the file of its name.
#pragma once

#include "server/http/exchange.h"

namespace sluice::server {

class Service;

void add_chat_completions_route(Routes& routes, const Service& service);
void add_completions_route(Routes& routes, const Service& service);
void add_responses_route(Routes& routes, const Service& service);
void add_messages_routes(Routes& routes, const Service& service);
void add_models_routes(Routes& routes, const Service& service);
void add_tokenize_route(Routes& routes, const Service& service);
// The dashboard and the OpenAPI document.
void add_asset_routes(Routes& routes);

}  // namespace sluice::server
