#include "engine/plan.h"

#include <algorithm>

#include "backend/operations.h"
#include "base/error.h"

namespace sluice {
namespace {

// A prefill reads every expert once for each chunk, so chunks are as large as memory allows, up to where the reads no
// longer matter.
constexpr int largest_chunk = 2048;
constexpr int largest_pool = 1 << 14;  // pages beyond one context, so that their records stay small
constexpr uint64_t most_snapshots = 64;

int pages_for(const Demand& demand, int context) {
  return ceil_div(context, page_tokens) * (demand.pool == PagePool::shared ? 1 : demand.sequences);
}

Plan with_context(Plan plan, int context) {
  plan.context = context;
  return plan;
}

uint64_t context_bytes(const Demand& demand, const Plan& plan) {
  return round_up(pages_for(demand, plan.context) * demand.kept.page_bytes, huge_page_bytes) +
         plan.own_bytes(demand.kept.own);
}

// In whole MiB, as the user will type it.
uint64_t needed_bytes(const Demand& demand, const Plan& plan) {
  return round_up(demand.program_bytes + demand.weight_bytes + demand.experts.least_bytes +
                      context_bytes(demand, plan) + demand.scratch_bytes(plan.chunk, plan.context, plan.verifies),
                  mib);
}

bool fits(const Demand& demand, const Plan& plan) { return needed_bytes(demand, plan) <= plan.budget_bytes; }

uint64_t spare_bytes(const Demand& demand, const Plan& plan) { return plan.budget_bytes - needed_bytes(demand, plan); }

// 0 if not even one page fits.
int largest_context(const Demand& demand, const Plan& plan) {
  int fitting = 0;
  int too_many = ceil_div(demand.model_context, page_tokens) + 1;
  while (too_many - fitting > 1) {
    const int pages = (fitting + too_many) / 2;
    (fits(demand, with_context(plan, pages * page_tokens)) ? fitting : too_many) = pages;
  }
  return std::min(fitting * page_tokens, demand.model_context);
}

std::string find_remedy(const Demand& demand, const Budget& budget, const Plan& plan) {
  Plan least_chunk = plan;
  least_chunk.chunk = std::max(smallest_chunk, demand.sequences);
  if (const int context = largest_context(demand, plan); context >= std::max(budget.least_context, 1)) {
    return fmt::format("Try --context {}", context);
  }
  return fits(demand, least_chunk)
             ? "Leave out --chunk"
             : fmt::format("Give it {}M, or {}", ceil_div(plan.minimum_bytes, mib),
                           demand.drafter_bytes > 0 ? "do without the drafter" : "use a smaller quantisation");
}

bool fits_in_8_bits(Demand demand, const Plan& plan) {
  demand.kept = demand.kept_in_8_bits.value_or(demand.kept);
  return fits(demand, plan);
}

std::string explain_refusal(const Demand& demand, const Budget& budget, const Plan& plan) {
  std::string parts = fmt::format("{} weights", format_size(demand.weight_bytes - demand.drafter_bytes));
  if (demand.drafter_bytes > 0) {
    parts += fmt::format(", {} for --draft-model or --speculate mtp", format_size(demand.drafter_bytes));
  }
  parts += fmt::format(", {} context of {}", format_size(context_bytes(demand, plan)), plan.context);
  if (demand.experts.least_bytes > 0) {
    parts += fmt::format(", {} experts", format_size(demand.experts.least_bytes));
  }
  parts +=
      fmt::format(", {} working memory",
                  format_size(demand.program_bytes + demand.scratch_bytes(plan.chunk, plan.context, plan.verifies)));
  return fmt::format(
      "this model needs at least {} ({}), but {} {}. {}.{}", format_size(plan.minimum_bytes), parts, budget.source,
      format_size(budget.bytes), find_remedy(demand, budget, plan),
      fits_in_8_bits(demand, plan) ? " It also fits with --attention-memory 8bit, which loses a little." : "");
}

// Verifying drafts may take a quarter of what is spare. That matters where it needs a copy of a large state.
bool has_room_to_verify(const Demand& demand, const Plan& plan) {
  Plan verifying = plan;
  verifying.verifies = true;
  return needed_bytes(demand, verifying) <= needed_bytes(demand, plan) + spare_bytes(demand, plan) / 4;
}

// Further sequences' own memory may take a quarter of what is spare, at the longest context that there could be.
void add_sequences(const Demand& demand, int longest_context, Plan& plan) {
  const uint64_t room_bytes =
      with_context(plan, longest_context).own_bytes(demand.kept.own) + spare_bytes(demand, plan) / 4;
  for (Plan more = plan; ++more.sequences <= demand.sequences; plan = more) {
    if (with_context(more, longest_context).own_bytes(demand.kept.own) > room_bytes || !fits(demand, more)) {
      return;
    }
  }
}

// A step's scratch and window pages may take a third of what is spare.
void enlarge_chunk(const Demand& demand, Plan& plan) {
  const auto step_bytes = [&](int chunk) {
    return demand.scratch_bytes(chunk, plan.context, plan.verifies) +
           chunk / page_tokens * demand.kept.own.window_page_bytes;
  };
  const uint64_t room_bytes = step_bytes(plan.chunk) + spare_bytes(demand, plan) / 3;
  for (Plan larger = plan; (larger.chunk *= 2) <= largest_chunk; plan = larger) {
    if (step_bytes(larger.chunk) > room_bytes || !fits(demand, larger)) {
      return;
    }
  }
}

void widen_pool(const Demand& demand, Plan& plan) {
  const auto pages_in = [&](uint64_t bytes) {
    return static_cast<int>(std::min<uint64_t>(bytes / std::max<uint64_t>(demand.kept.page_bytes, 1), largest_pool));
  };
  plan.pages = std::min(plan.pages * plan.sequences,
                        plan.pages + pages_in(round_down(spare_bytes(demand, plan), huge_page_bytes)));
  const uint64_t room_bytes = plan.shared_bytes - demand.scratch_bytes(plan.chunk, plan.context, plan.verifies) -
                              plan.own_bytes(demand.kept.own);
  plan.kept_pages = pages_in(kept_prefix_bytes(room_bytes, demand.experts));
}

}  // namespace

// A twelfth of what is spare, or up to half for the two that one turn leaves.
SnapshotRoom plan_snapshots(uint64_t spare_bytes, uint64_t snapshot_bytes) {
  if (snapshot_bytes == 0) {
    return {};
  }
  const uint64_t fitting = round_down(spare_bytes, 2 * huge_page_bytes) / snapshot_bytes;
  const uint64_t snapshots = std::clamp(fitting / 12, std::min<uint64_t>(fitting / 2, 2), most_snapshots);
  return {static_cast<int>(snapshots), round_up(snapshots * snapshot_bytes, huge_page_bytes)};
}

// All the memory that the experts cannot use, and a sixth of it in any case: reading a page back from disk costs far
// less than the misses of a smaller expert cache.
uint64_t kept_prefix_bytes(uint64_t room_bytes, const CacheBounds& experts) {
  return std::max(room_bytes / 6, room_bytes - std::min(room_bytes, experts.most_bytes));
}

int Plan::bulk_above() const { return chunk >= smallest_chunk ? smallest_chunk : INT32_MAX; }

PerKind<int> Plan::units(const OwnShape& own) const {
  return {pages, own.most_window_pages(sequences, chunk, context), sequences};
}

uint64_t Plan::own_bytes(const OwnShape& own) const {
  return round_up(units(own).window_pages * own.window_page_bytes, huge_page_bytes) +
         round_up(sequences * own.state_bytes, huge_page_bytes);
}

Plan make_plan(Demand demand, const Budget& budget) {
  if (budget.context > demand.model_context) {
    fail("--context is {}, but this model was trained for {} tokens. Give that or less.", *budget.context,
         demand.model_context);
  }
  Plan plan{.budget_bytes = budget.bytes,
            .context = budget.context.value_or(
                std::min(std::max(smallest_context, budget.least_context), demand.model_context)),
            .chunk = std::max(budget.chunk.value_or(smallest_chunk), demand.sequences),
            .sequences = demand.pool == PagePool::shared ? 1 : demand.sequences,
            .verifies = demand.drafter_bytes > 0};
  plan.minimum_bytes = needed_bytes(demand, plan);
  if (plan.minimum_bytes > budget.bytes) {
    plan.refusal = explain_refusal(demand, budget, plan);
    plan.verifies = false;
    return plan;
  }
  plan.verifies = plan.verifies || (demand.speculates && has_room_to_verify(demand, plan));
  const SnapshotRoom room = plan_snapshots(spare_bytes(demand, plan), demand.snapshot_bytes);
  plan.snapshots = room.snapshots;
  demand.program_bytes += room.bytes;
  add_sequences(demand, budget.context.value_or(demand.model_context), plan);
  if (!budget.chunk) {
    enlarge_chunk(demand, plan);
  }
  // The context may have all the rest, since it takes it only as it fills.
  plan.context = budget.context.value_or(largest_context(demand, plan));
  plan.pages = pages_for(demand, plan.context);
  plan.shared_bytes = budget.bytes - demand.program_bytes - demand.weight_bytes;
  if (demand.pool == PagePool::shared) {
    widen_pool(demand, plan);
  }
  return plan;
}

}  // namespace sluice
