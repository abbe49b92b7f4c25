#include "engine/sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "cpu/cpu_backend.h"

namespace sluice {
namespace {

constexpr float impossible = -std::numeric_limits<float>::infinity();
// A token this far below the best is drawn less than once in 10^10 times, and costs no exponential.
constexpr float negligible_logit = 24;

// Eight running maxima, which the compiler turns into vectors. NaN is passed over.
float largest(std::span<const float> values) {
  std::array<float, 8> peaks{};
  peaks.fill(impossible);
  size_t at = 0;
  for (; at + peaks.size() <= values.size(); at += peaks.size()) {
    for (size_t lane = 0; lane < peaks.size(); ++lane) {
      peaks[lane] = values[at + lane] > peaks[lane] ? values[at + lane] : peaks[lane];
    }
  }
  for (; at < values.size(); ++at) {
    peaks[0] = std::max(peaks[0], values[at]);
  }
  return std::ranges::max(peaks);
}

std::vector<Alternative> likeliest(std::span<const float> logits, int count, float partition) {
  std::vector<Alternative> best;
  for (int32_t token = 0; count > 0 && token < std::ssize(logits); ++token) {
    const float logprob = logits[token] - partition;
    if (std::ssize(best) < count || logprob > best.back().logprob) {
      best.insert(std::ranges::upper_bound(best, logprob, std::greater(), &Alternative::logprob), {token, logprob});
      best.resize(std::min<size_t>(best.size(), count));
    }
  }
  return best;
}

}  // namespace

SamplingOptions SamplingWishes::over(SamplingOptions defaults) const {
  SamplingOptions options = std::move(defaults);
  // Asking for a filter is asking to sample, even from a model whose default is not to.
  const bool filtered = top_k || top_p || min_p;
  options.temperature = temperature.value_or(filtered && options.temperature == 0 ? 1 : options.temperature);
  options.top_k = top_k.value_or(options.top_k);
  options.top_p = top_p.value_or(options.top_p);
  options.min_p = min_p.value_or(options.min_p);
  options.repetition_penalty = repetition_penalty.value_or(options.repetition_penalty);
  options.frequency_penalty = frequency_penalty.value_or(0);
  options.presence_penalty = presence_penalty.value_or(0);
  options.seed = seed ? *seed : std::random_device()();
  options.logit_bias = logit_bias;
  return options;
}

SamplingOptions SamplingOptions::of_model(const Metadata& config) {
  const auto setting = [&](std::string_view key, double fallback, double least, double most) {
    const Metadata::Value* found = config.find(key);
    const bool is_number = std::get_if<double>(found) != nullptr || std::get_if<int64_t>(found) != nullptr;
    if (is_number && config.number(key) >= least && config.number(key) <= most) {
      return static_cast<float>(*config.number(key));
    }
    if (found != nullptr) {
      note(
          "ignoring the {} in this model's sampling defaults (generation_config.json, or the GGUF): it is "
          "not a number from {} "
          "to {}.",
          key.substr(key.find('.') + 1), least, most);
    }
    return static_cast<float>(fallback);
  };
  const bool samples = config.flag("generation.do_sample").value_or(config.contains("generation.temperature"));
  return {.repetition_penalty = setting("generation.repetition_penalty", 1, 0.01, 100),
          .temperature = samples ? setting("generation.temperature", 1, 0, 100) : 0,
          .top_k = static_cast<int>(std::max(0.0F, setting("generation.top_k", 0, -1, 1e9))),
          .top_p = setting("generation.top_p", 1, 0, 1),
          .min_p = setting("generation.min_p", 0, 0, 1)};
}

void SamplingOptions::check(int vocabulary) const {
  for (const auto& [token, bias] : logit_bias) {
    if (token < 0 || token >= vocabulary) {
      fail<UsageError>("a logit bias names token {}, but this model's tokens are 0 to {}.", token, vocabulary - 1);
    }
  }
}

float log_partition(std::span<const float> logits) {
  const float partition = cpu::log_sum_exp(logits);
  if (!std::isfinite(partition)) {
    fail(
        "the model gave logits that are not numbers. Its weights are probably damaged: delete it (`sluice remove`) and "
        "download it again.");
  }
  return partition;
}

Choice score_token(std::span<const float> logits, int32_t token, int alternatives) {
  const float partition = log_partition(logits);
  return {token, logits[token] - partition, likeliest(logits, alternatives, partition)};
}

Sampler::Sampler(SamplingOptions options, int vocabulary, std::span<const int32_t> prompt)
    : options_(std::move(options)),
      constraint_(options_.grammar ? options_.grammar->start() : nullptr),
      random_(options_.seed),
      uses_(vocabulary, -1) {
  options_.check(vocabulary);
  for (const int32_t token : prompt) {
    if (token >= 0 && token < vocabulary) {
      remember(token, 0);
    }
  }
}

void Sampler::remember(int32_t token, int uses) {
  if (uses_[token] < 0) {
    uses_[token] = 0;
    seen_.push_back(token);
  }
  uses_[token] += uses;
}

void Sampler::adjust(std::span<float> logits) {
  originals_.clear();
  for (const auto& [token, bias] : options_.logit_bias) {
    originals_.emplace_back(token, logits[token]);
    logits[token] += bias;
  }
  if (options_.repetition_penalty == 1 && options_.frequency_penalty == 0 && options_.presence_penalty == 0) {
    return;
  }
  for (const int32_t token : seen_) {
    float& logit = logits[token];
    originals_.emplace_back(token, logit);
    logit = logit > 0 ? logit / options_.repetition_penalty : logit * options_.repetition_penalty;
    logit -= options_.frequency_penalty * uses_[token] + (uses_[token] > 0 ? options_.presence_penalty : 0);
  }
}

// Keeps the fewest likeliest candidates whose weights reach top_p of the total.
void Sampler::keep_top_p() {
  double missing = 0;
  for (const Candidate& candidate : candidates_) {
    missing += static_cast<double>(candidate.weight) * options_.top_p;
  }
  // Mostly a few dozen suffice, so a heap gives them up in order without sorting the rest.
  std::ranges::make_heap(candidates_, {}, &Candidate::weight);
  auto kept = candidates_.end();
  do {
    std::ranges::pop_heap(candidates_.begin(), kept--, {}, &Candidate::weight);
    missing -= kept->weight;
  } while (missing > 0 && kept != candidates_.begin());
  candidates_.erase(candidates_.begin(), kept);
}

int32_t Sampler::draw(std::span<const float> logits) {
  const float peak = largest(logits);
  if (peak == impossible) {
    fail<UsageError>("the logit biases rule out every token. Leave one possible.");
  }
  if (options_.temperature == 0) {
    return static_cast<int32_t>(std::ranges::find(logits, peak) - logits.begin());
  }
  candidates_.clear();
  for (int32_t token = 0; token < std::ssize(logits); ++token) {
    if (peak - logits[token] <= negligible_logit * options_.temperature) {
      candidates_.push_back({(logits[token] - peak) / options_.temperature, token});
    }
  }
  if (options_.top_k > 0 && options_.top_k < std::ssize(candidates_)) {
    std::ranges::partial_sort(candidates_, candidates_.begin() + options_.top_k, std::greater(), &Candidate::weight);
    candidates_.resize(options_.top_k);
  }
  for (Candidate& candidate : candidates_) {
    candidate.weight = std::exp(candidate.weight);  // the best weighs 1
  }
  if (options_.top_p < 1) {
    keep_top_p();
  }
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.weight < options_.min_p; });

  double left = std::accumulate(candidates_.begin(), candidates_.end(), 0.0,
                                [](double total, const Candidate& candidate) { return total + candidate.weight; });
  // From the generator's own bits: the standard distributions differ between libraries, and a seed must not.
  left *= static_cast<double>(random_() >> 11) * 0x1p-53;
  for (const Candidate& candidate : candidates_) {
    left -= candidate.weight;
    if (left < 0) {
      return candidate.token;
    }
  }
  return candidates_.back().token;
}

Choice Sampler::choose(std::span<float> logits) {
  const float partition = log_partition(logits);
  Choice choice{.alternatives = likeliest(logits, options_.alternatives, partition)};
  adjust(logits);
  if (constraint_) {
    constraint_->mask(logits);
  }
  choice.token = draw(logits);
  if (constraint_) {
    constraint_->accept(choice.token);
  }
  remember(choice.token, 1);
  const auto original = std::ranges::find(originals_, choice.token, &std::pair<int32_t, float>::first);
  choice.logprob = (original == originals_.end() ? logits[choice.token] : original->second) - partition;
  return choice;
}

}  // namespace sluice
