// Parses a template's text and tags into statements.
#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace sluice::jinja {

Block parse(std::string_view source);

}  // namespace sluice::jinja
