// Reads the body of a request to Anthropic's Messages API.
#pragma once

#include "server/field.h"
#include "server/request.h"

namespace sluice::server {

// All that shapes the prompt.
Chat read_messages_chat(const Field& body);

Request read_messages_request(const Field& body, int vocabulary);

}  // namespace sluice::server
