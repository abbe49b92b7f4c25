#include "model/rotary_scaling.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace sluice {
namespace {

constexpr double turn = 2 * std::numbers::pi;

// Slows a frequency by `factor` where `kept` is 0, leaves it where `kept` is 1, and blends between.
float blend(float frequency, double factor, double kept) {
  kept = std::clamp(kept, 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / factor));
}

int original_context(const Settings& settings) {
  constexpr std::string_view key = "rope_parameters.original_max_position_embeddings";
  return settings.count(settings.raw().contains(key) ? key : "max_position_embeddings", INT32_MAX);
}

// Llama 3 slows the pairs that turn few times within the original context.
void apply_llama3(const Settings& settings, RotaryScaling& scaling) {
  const double factor = settings.factor("rope_parameters.factor");
  const double few_turns = settings.factor("rope_parameters.low_freq_factor");
  const double many_turns = settings.factor("rope_parameters.high_freq_factor");
  for (float& frequency : scaling.frequencies) {
    const double turns = static_cast<double>(original_context(settings)) * frequency / turn;
    frequency = blend(frequency, factor, (turns - few_turns) / std::max(many_turns - few_turns, 1e-9));
  }
}

// YaRN does the same with a ramp over the pairs' indices, and sharpens attention to make up for it.
void apply_yarn(const Settings& settings, double theta, RotaryScaling& scaling) {
  const double original = original_context(settings);
  const double factor = settings.raw().contains("rope_parameters.factor")
                            ? settings.factor("rope_parameters.factor")
                            : settings.count("max_position_embeddings", INT32_MAX) / original;
  const auto pairs = static_cast<double>(scaling.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(original / turns / turn) / std::log(theta);
  };
  double first = pair_that_turns(settings.factor("rope_parameters.beta_fast", 32));
  double last = pair_that_turns(settings.factor("rope_parameters.beta_slow", 1));
  if (settings.flag("rope_parameters.truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  for (size_t pair = 0; pair < scaling.frequencies.size(); ++pair) {
    const double slowed = (static_cast<double>(pair) - first) / (last == first ? 1e-3 : last - first);
    scaling.frequencies[pair] = blend(scaling.frequencies[pair], factor, 1 - slowed);
  }

  const auto sharpening = [&](double weight) { return 1 + 0.1 * weight * std::log(std::max(factor, 1.0)); };
  const double weight = settings.raw().number("rope_parameters.mscale").value_or(0);
  const double shared_weight = settings.raw().number("rope_parameters.mscale_all_dim").value_or(0);
  const double usual =
      weight != 0 && shared_weight != 0 ? sharpening(weight) / sharpening(shared_weight) : sharpening(1);
  scaling.magnitude = settings.factor("rope_parameters.attention_factor", static_cast<float>(usual));
  scaling.stretched_context = static_cast<int>(std::min<double>(original * factor, INT32_MAX));
}

}  // namespace

RotaryScaling rotary_scaling(const Settings& settings, int width, float default_theta) {
  const float theta = settings.factor("rope_parameters.rope_theta", default_theta);
  RotaryScaling scaling;
  for (int i = 0; i < width; i += 2) {
    scaling.frequencies.push_back(1 / std::pow(theta, static_cast<float>(i) / static_cast<float>(width)));
  }
  const std::string_view type = settings.raw().text("rope_parameters.rope_type").value_or("default");
  if (type == "linear") {
    for (float& frequency : scaling.frequencies) {
      frequency /= settings.factor("rope_parameters.factor");
    }
  } else if (type == "llama3") {
    apply_llama3(settings, scaling);
  } else if (type == "yarn") {
    apply_yarn(settings, theta, scaling);
  } else if (type != "default" && type != "dynamic") {  // dynamic changes nothing within the model's own context
    settings.refuse(fmt::format("the rotary scaling '{}' (it has linear, dynamic, llama3 and yarn)", type));
  }
  return scaling;
}

}  // namespace sluice
