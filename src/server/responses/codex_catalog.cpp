#include "server/responses/codex_catalog.h"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace sluice::server {
namespace {

// Codex refuses an entry without instructions, and puts them in place of its own.
constexpr std::string_view instructions = R"(You are a coding agent in Codex, working in the user's project.

Use the tools to find things out and to make changes. Never guess what a file holds or what a command prints.
- Read the code before you change it. Search with `rg`, and keep the output of commands short.
- Follow any AGENTS.md whose folder holds the files that you touch. The deeper file wins, and the user wins over both.
- Edit files with `apply_patch`, using relative paths. A patch looks like this:

*** Begin Patch
*** Update File: src/example.py
@@ def greet():
-    print("Hi")
+    print("Hello")
*** End Patch

- Change only what the task needs, in the style of the code around it. Leave the user's own changes as they are.
- Do not commit, delete data or run other destructive commands unless you are asked to.
- Check your work with the project's tests or build, and go on until the task is done or you need the user.

End with a short account of what you changed and what you checked. Say plainly what failed or is left to do.)";

}  // namespace

Json codex_catalog(const ModelCard& card) {
  const Json levels = {{{"effort", "none"}, {"description", "No reasoning, where the model allows that"}},
                       {{"effort", "low"}, {"description", "Brief reasoning"}},
                       {{"effort", "medium"}, {"description", "Ordinary reasoning"}},
                       {{"effort", "high"}, {"description", "Long reasoning"}}};
  const int tool_output_tokens = std::min(card.context / 8, 10000);
  const Json model = {{"slug", card.name},
                      {"display_name", card.name},
                      {"description", "Served by Sluice"},
                      {"visibility", "list"},
                      {"supported_in_api", true},
                      {"priority", 0},
                      {"base_instructions", instructions},
                      {"context_window", card.context},
                      {"max_context_window", card.context},
                      {"truncation_policy", {{"mode", "tokens"}, {"limit", tool_output_tokens}}},
                      {"input_modalities", Json::array({"text"})},
                      {"supported_reasoning_levels", levels},
                      {"supports_reasoning_summaries", true},  // without which Codex sends no effort
                      {"support_verbosity", false},
                      {"supports_parallel_tool_calls", true},
                      {"shell_type", "unified_exec"},
                      {"apply_patch_tool_type", "freeform"},
                      {"experimental_supported_tools", Json::array()}};
  return Json::array({model});
}

}  // namespace sluice::server
