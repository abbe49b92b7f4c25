// Reads the body of a request to OpenAI's Responses API.
#pragma once

#include "server/field.h"
#include "server/request.h"
#include "server/responses/toolbox.h"
#include "server/service.h"

namespace sluice::server {

// What the reply needs to know of its request.
struct ResponseSetting {
  Toolbox toolbox;
  // The request's fields that every response object repeats. As text, which takes a fraction of a value's memory.
  std::string echoed;
};

struct ResponsesRequest {
  Request request;
  ResponseSetting setting;
};

ResponsesRequest read_responses_request(const Field& body, const ModelCard& card);

}  // namespace sluice::server
