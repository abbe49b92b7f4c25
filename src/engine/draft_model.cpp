#include "engine/draft_model.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "text/tokenizer.h"

namespace sluice {
namespace {

// Sizes of one family pad the same vocabulary to different lengths.
constexpr int most_padding_tokens = 512;

[[noreturn]] void refuse_vocabulary(const Checkpoint& draft, std::string_view difference) {
  fail("the draft model {} has another vocabulary than the model: {}. Choose one with the same tokenizer.",
       draft.path().string(), difference);
}

// Control tokens are left out: a base model and its tuned kin often name the spare ones differently.
void compare_tokens(const Checkpoint& checkpoint, const Checkpoint& draft) {
  const Tokenizer ours(checkpoint);
  const Tokenizer theirs(draft);
  for (Token token = 0; token < std::min(ours.size(), theirs.size()); ++token) {
    const auto is_text = [token](const Tokenizer& in) { return !in.is_control(token) && !in.piece(token).empty(); };
    if (is_text(ours) && is_text(theirs) && ours.piece(token) != theirs.piece(token)) {
      refuse_vocabulary(draft, fmt::format("token {} is another text", token));
    }
  }
}

}  // namespace

void add_prediction_head(Model& model, const Checkpoint& checkpoint) {
  model.drafter = std::make_shared<Model>(describe_model(checkpoint, Purpose::predict));
}

void add_draft_model(Model& model, const Checkpoint& checkpoint, const std::filesystem::path& path) {
  const auto files = std::make_shared<const Checkpoint>(path);
  Model draft = describe_model(*files);
  draft.own_files = files;
  if (std::abs(draft.vocabulary - model.vocabulary) > most_padding_tokens) {
    refuse_vocabulary(*files, fmt::format("{} tokens, not {}", draft.vocabulary, model.vocabulary));
  }
  if (checkpoint.container() != Container::config_only && files->container() != Container::config_only) {
    compare_tokens(checkpoint, *files);
  }
  if (const Needs needs = draft.needs(); needs.state_bytes > 0 || needs.window_tokens > 0 || needs.streams > 0) {
    fail("the draft model {} has recurrent or windowed layers. Choose one whose layers all attend to every token.",
         files->path().string());
  }
  model.drafter = std::make_shared<Model>(std::move(draft));
}

}  // namespace sluice
