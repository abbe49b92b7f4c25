#include "model/executor.h"

#include <algorithm>

#include "backend/accelerator.h"
#include "model/placed_weights.h"

namespace sluice {
namespace {

void run_block(const Block& block, Pass& pass) {
  std::byte* const temporary = pass.temporary;
  pass.backend.enter(block.phase());
  block.run(pass);
  pass.temporary = temporary;
}

}  // namespace

Executor::Layout::Layout(const Model& model, const Stage& stage, const StepSize& size) {
  const auto rows = [](int count, int width) { return round_up(sizeof(float) * count * width, Pass::alignment); };
  const int logit_rows = stage.has_head ? std::max(size.sequences, std::min(size.tokens, score_rows)) : 0;
  outputs = rows(size.tokens, model.width);
  logits = outputs + rows(size.sequences, model.width);
  temporary = logits + rows(logit_rows, model.vocabulary);
  end = round_up(temporary + model.needs(stage).row_bytes * size.tokens + Pass::most_takes * Pass::alignment,
                 Pass::alignment);
}

// Those of the whole model, since a CPU that runs an earlier stage also computes experts for a later one.
StepLimits Executor::limits_for(const Model& model, const Stage& stage, const StepSize& size) {
  const bool only_helps = stage.first_block == stage.end_block;
  StepLimits limits = model.needs().limits;
  limits.tokens = only_helps ? std::min(size.tokens, most_shared_tokens) : size.tokens;
  limits.sequences = size.sequences;
  limits.context = size.context;
  return limits;
}

uint64_t Executor::scratch_bytes(const Model& model, const Stage& stage, const Backend& backend, const StepSize& size) {
  return Layout(model, stage, size).end + backend.scratch_bytes(limits_for(model, stage, size));
}

Executor::Executor(const Model& model, const Stage& stage, const Checkpoint& checkpoint, Backend& backend,
                   ExpertSupply* experts, int pages, const StepSize& largest)
    : model_(model),
      stage_(stage),
      backend_(backend),
      experts_(experts),
      page_bytes_(model.needs(stage).page_bytes),
      page_memory_bytes_(page_bytes_ * pages),
      scratch_memory_bytes_(scratch_bytes(model, stage, backend, largest)),
      weights_(model.weights.size()),
      pages_(backend.allocate(page_memory_bytes_, "context")) {
  for (const Weight weight : model.weights_of(stage)) {
    weights_[weight.index] = place(backend, checkpoint, model.weights[weight.index]);
  }
  if (!backend.in_host_memory()) {
    activations_ = backend.allocate(scratch_memory_bytes_, "scratch");
  }
  reserve(largest);
}

void Executor::reserve(const StepSize& size) {
  const StepLimits limits = limits_for(model_, stage_, size);
  reserved_ = {};
  layout_ = Layout(model_, stage_, size);
  if (auto* accelerator = dynamic_cast<Accelerator*>(&backend_)) {
    accelerator->reserve_in(limits, activations_->data() + layout_.end);
  } else {
    activations_.reset();
    backend_.reserve(limits);
    activations_ = backend_.allocate(layout_.end, "activations");
  }
  reserved_ = size;
}

Pass Executor::begin_pass(const Rows& residual) const {
  return {.backend = backend_,
          .experts = experts_,
          .weights = weights_,
          .residual = residual,
          .temporary = activations_->data() + layout_.temporary,
          .pages = {pages_->data(), page_bytes_, model_.page_type},
          .window_pages = {.type = model_.page_type, .windowed = true}};
}

void Executor::take_residual(const Executor& earlier, int tokens) {
  backend_.upload(floats_at(0), {earlier.activations_->data(), sizeof(float) * tokens * model_.width});
}

void Executor::run(const Step& step, Outputs outputs) {
  backend_.run(step, [&] { issue(step, outputs); });
}

void Executor::issue(const Step& step, Outputs outputs) {
  Pass pass = begin_pass({floats_at(0), static_cast<int>(step.tokens.size()), model_.width});
  pass.last_has_all_rows = !stage_.has_head || outputs == Outputs::all || step.output_rows.size() == step.tokens.size();
  if (stage_.embeds) {
    backend_.embed({pass.matrix(model_.embedding.table), model_.embedding.scale, pass.residual});
  }
  const std::span<const Block> blocks = model_.blocks_of(stage_);
  for (const Block& block : blocks.first(blocks.size() - (stage_.has_head ? 1 : 0))) {
    run_block(block, pass);
  }
  if (!stage_.has_head) {
    return;
  }
  // The last block is a feed-forward one. No later token reads what it makes, so only the output rows need it.
  if (!pass.last_has_all_rows) {
    const Rows kept{floats_at(layout_.outputs), static_cast<int>(step.output_rows.size()), model_.width};
    if (kept.count == 0) {
      return;
    }
    backend_.gather_outputs({pass.residual, kept});
    pass.residual = kept;
  }
  run_block(model_.blocks.back(), pass);
  if (outputs == Outputs::listed) {
    issue_head(pass.residual);
  }
}

void Executor::issue_head(const Rows& rows) {
  const Pass pass = begin_pass(rows);
  const Projection logits{.matrix = pass.matrix(model_.head.matrix),
                          .scale = model_.head.scale,
                          .out = {floats_at(layout_.logits), rows.count, model_.vocabulary}};
  backend_.enter(Phase::lm_head);
  backend_.project({rows, pass.norm(model_.head.norm), {&logits, 1}});
  if (model_.head.cap != 0) {
    backend_.blend({.in = logits.out, .cap = model_.head.cap, .out = logits.out});
  }
}

void Executor::project_rows(int first_row, int rows) {
  issue_head({floats_at(0) + int64_t{first_row} * model_.width, rows, model_.width});
  backend_.enter(Phase::other);
}

void Executor::download_logits(int row, std::span<float> logits) {
  backend_.download(std::as_writable_bytes(logits), floats_at(layout_.logits) + int64_t{row} * model_.vocabulary);
}

}  // namespace sluice
