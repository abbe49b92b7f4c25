// Rewrites a conversation into one that a template renders in full, and leaves alone what it already does.
//
// No message's form depends on a later turn, so that a longer conversation's prompt starts as the shorter one's did.
#pragma once

#include "base/json.h"
#include "text/formats/call_writer.h"
#include "text/formats/habits.h"

namespace sluice {

// Each with its content as one string, and each call with an id and with arguments that are the text of an object.
// Fails with ChatRequestError.
Json plain_messages(const Json& messages);
// Each with a description and parameters. Fails with ChatRequestError.
Json plain_tools(const Json& tools);

// A request for the template, from plain messages and tools.
Json fit_to_template(Json messages, const Json& tools, const Habits& habits, CallWriter& writer);

}  // namespace sluice
