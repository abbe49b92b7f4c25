// Decides, before a template runs, which slot each variable uses and what it holds when its scope is entered.
//
// Jinja2's scopes are static, like Python's. A scope that assigns a name has its own copy from the start: a copy of the
// outer scope's where there is one. So an assignment in a loop lasts for one pass, and a macro sees the variables
// around its definition, not those around its call.
#pragma once

#include "text/jinja/syntax.h"

namespace sluice::jinja {

// Returns the size of the template's own frame.
int resolve_scopes(Block& root);

}  // namespace sluice::jinja
