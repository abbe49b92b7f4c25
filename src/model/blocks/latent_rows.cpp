#include "model/blocks/latent_rows.h"

#include <array>

#include "model/state_journal.h"

namespace sluice {

void LatentRows::add_weights(std::vector<Weight>& all) const {
  all.insert(all.end(), {values, gates, position_bias, norm.weight, norm_bias, rope.frequencies});
}

LatentMemory LatentRows::memory_in(const KeyValuePages& pages) const {
  LatentMemory memory = layout;
  memory.pages = pages;
  memory.pages.type = stays_half ? PageType::f16 : pages.type;
  return memory;
}

void LatentRows::add_needs(Needs& needs) const {
  (layout.window > 0 ? needs.window_page_bytes : needs.page_bytes) +=
      memory_in({.type = needs.page_type}).share_bytes();
  needs.window_tokens = std::max(needs.window_tokens, layout.window);
  needs.state_bytes += gates ? Pooling{.overlaps = overlaps}.state_bytes(layout.width) : 0;
  needs.journal_bytes += gates ? 2 * StateJournal::bytes_for(input_width()) : 0;
}

LatentMemory LatentRows::store(Pass& pass, const RmsNorm& input_norm, const Projection* also) const {
  if (layout.width == 0) {
    return {};
  }
  std::byte* const temporary = pass.temporary;
  const uint64_t bytes = memory_in(pass.pages).share_bytes();
  StoreLatents op{.values = gates ? take_lasting_rows(pass, input_width()) : pass.take_rows(input_width()),
                  .norm = pass.norm(norm),
                  .norm_bias = pass.floats(norm_bias),
                  .rotary = rope.in(pass),
                  .rotary_start = rotary_start,
                  .memory = memory_in(layout.window > 0 ? pass.take_window_pages(bytes) : pass.take_pages(bytes))};

  std::array<Projection, 3> projections{{{.matrix = pass.matrix(values), .out = op.values}}};
  size_t count = 1;
  if (gates) {
    const Rows logits = take_lasting_rows(pass, input_width());
    projections[count++] = {.matrix = pass.matrix(gates), .out = logits};
    op.pooling = {logits.data, pass.floats(position_bias), overlaps};
    op.pooling.state = pass.take_state(op.pooling.state_bytes(layout.width));
    note_in_journal(pass, op);
  }
  if (also != nullptr) {
    projections[count++] = *also;
  }
  pass.backend.project({pass.residual, pass.norm(input_norm), std::span(projections).first(count)});
  pass.backend.latent().store(op);
  pass.temporary = temporary;
  return op.memory;
}

void Indexer::add_weights(std::vector<Weight>& all) const {
  keys.add_weights(all);
  all.insert(all.end(), {queries, head_weights});
}

void Indexer::add_needs(Needs& needs) const {
  keys.add_needs(needs);
  needs.limits.chooses_latents = needs.limits.chooses_latents || heads > 0;
}

// The model also scales the scores, which cannot change a choice.
void Indexer::choose(Pass& pass, const RmsNorm& input_norm, const Rows& low_rank, const RmsNorm& low_rank_norm,
                     const ChosenRows& chosen) const {
  if (heads == 0) {
    return;
  }
  std::byte* const temporary = pass.temporary;
  const Projection weighing{.matrix = pass.matrix(head_weights), .out = pass.take_rows(heads)};
  const LatentMemory stored = keys.store(pass, input_norm, &weighing);
  const Rows asking = pass.take_rows(heads * stored.width);
  pass.project(low_rank, low_rank_norm, {queries}, asking);
  pass.backend.latent().rotate_heads(
      {.rows = asking, .head_size = stored.width, .rotary = keys.rope.in(pass), .rotary_start = keys.rotary_start});
  pass.backend.latent().choose({asking, weighing.out, stored, chosen});
  pass.temporary = temporary;
}

}  // namespace sluice
