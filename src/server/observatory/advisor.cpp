#include "server/observatory/advisor.h"

#include "base/error.h"
#include "experts/disk_speed.h"

namespace sluice::server {

void Advisor::see(int layer, std::span<const int32_t> experts) {
  if (layer == 0) {
    under_way_.experts.clear();
    under_way_.layer_ends.clear();
  }
  // A step this large is a prefill, and is dropped for its missing layers.
  if (under_way_.experts.size() + experts.size() <= kept_uses / 8) {
    under_way_.experts.insert(under_way_.experts.end(), experts.begin(), experts.end());
    under_way_.layer_ends.push_back(static_cast<int>(under_way_.experts.size()));
  }
}

void Advisor::on_step(const StepReport& report, const Division& division) {
  if (report.prefill_tokens > 0 || report.decode_tokens == 0 ||
      (store_ != nullptr && under_way_.layer_ends.size() != catalogue_.size())) {
    return;
  }
  under_way_.report = report;
  auto step = std::make_shared<const DecodeStep>(under_way_);
  const std::scoped_lock lock(steps_mutex_);
  uses_ += step->experts.size();
  steps_.push_back(std::move(step));
  while (steps_.size() > kept_steps || uses_ > kept_uses) {
    uses_ -= steps_.front()->experts.size();
    steps_.pop_front();
  }
  ++steps_seen_;
  division_ = division;
}

// A cache that holds everything has read little, and perhaps from the page cache, so there the disk is timed, once.
double Advisor::disk_bytes_per_s(const DecodeSteps& steps, const Division& division) {
  double bytes = 0;
  double seconds = 0;
  for (const auto& step : counted(steps)) {
    bytes += step->report.experts.disk_bytes;
    seconds += step->report.experts.disk_s;
  }
  if (bytes > 0 && seconds > 0 && division.room_bytes < ExpertSlots::bounds(catalogue_).most_bytes) {
    return bytes / seconds;
  }
  if (!probed_bytes_per_s_) {
    const File file(store_->paths()[catalogue_.front().front().front().file]);
    probed_bytes_per_s_ = measure_disk_bytes_per_s({&file, 1});
  }
  return *probed_bytes_per_s_;
}

std::optional<Advice> Advisor::advice(bool is_busy) {
  const std::scoped_lock advice_lock(advice_mutex_);
  std::unique_lock steps_lock(steps_mutex_);
  if (steps_seen_ < least_steps || steps_seen_ == steps_advised_ || (is_busy && now_s() < rested_at_s_)) {
    return advice_;
  }
  steps_advised_ = steps_seen_;
  const DecodeSteps steps(steps_.begin(), steps_.end());
  const Division division = division_;
  steps_lock.unlock();

  if (store_ == nullptr) {
    return advice_ = advise_placed(steps, division.budget_bytes);
  }
  try {
    const double bytes_per_s = disk_bytes_per_s(steps, division);
    const double start_s = now_s();
    advice_ = advise(catalogue_, steps, division, {bytes_per_s, heads_per_token_});
    rested_at_s_ = start_s + 100 * (now_s() - start_s);
  } catch (const Error&) {
    advice_.reset();  // the model's file has gone from its path; the profile is worth having without advice
  }
  return advice_;
}

}  // namespace sluice::server
