// sluice bench: prefill and decode speed on given tokens, beside the hardware's limit.
#include <fstream>
#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "app/commands.h"
#include "app/load_flags.h"
#include "app/model_argument.h"
#include "app/terminal.h"
#include "app/text_input.h"
#include "base/error.h"
#include "base/machine.h"
#include "engine/benchmark.h"
#include "engine/forecast.h"

namespace sluice {
namespace {

struct BenchFlags {
  LoadFlags load;
  std::optional<int> prompt;
  std::optional<int> generate;
  std::optional<int> depth;
  std::optional<int> batch;
  std::optional<std::string> text;
  std::optional<std::string> trace;
};

struct Result {
  std::string device;
  double memory_bytes_per_s = 0;
  std::optional<double> disk_bytes_per_s;
  uint64_t context_bytes = 0;
  Profile prefill;
  Profile decode;
};

std::vector<Token> choose_tokens(const BenchFlags& flags, const Checkpoint& checkpoint, const Model& model,
                                 size_t count) {
  if (flags.text) {
    std::vector<Token> tokens =
        Tokenizer(checkpoint).encode(read_text(*flags.text, flags.load.options), ControlTokens::as_text);
    if (tokens.size() < count) {
      fail("{} has {} tokens, but this run needs {}. Give a longer text, or smaller counts.", *flags.text,
           tokens.size(), count);
    }
    return tokens;
  }
  std::mt19937 random(0);
  std::vector<Token> tokens(count);
  std::ranges::generate(tokens, [&] { return static_cast<Token>(random() % model.vocabulary); });
  return tokens;
}

// A first line with the bytes of an expert in each layer; then for each token a line for each layer, and an empty one.
RoutingObserver trace_writer(const std::string& path, const Model& model) {
  const auto file = std::make_shared<std::ofstream>(path);
  for (const std::vector<StoredExpert>& layer : model.experts) {
    *file << bytes_of(layer.front()) << (&layer == &model.experts.back() ? '\n' : ' ');
  }
  return [file, path, last = std::ssize(model.experts) - 1](int layer, std::span<const int32_t> experts) {
    *file << fmt::format("{} {}\n{}", layer, fmt::join(experts, " "), layer == last ? "\n" : "");
    if (layer == last && !file->flush()) {
      fail("cannot write {}. Check its folder, and that the disk has room.", path);
    }
  };
}

Result measure(const BenchFlags& flags, const Checkpoint& checkpoint, const Model& model, const Workload& workload) {
  const int longest = workload.depth + std::max(workload.prompt, workload.generate);
  LoadOptions options = flags.load.options;
  options.sequences = workload.streams;
  options.context = options.context.value_or(std::min(std::max(longest, 2), model.context));
  Placement placement = place_for_text(model, options, longest, 0);
  if (!placement.plan.refusal.empty()) {
    throw Error(placement.plan.refusal);
  }
  const Forecast outlook = forecast(checkpoint, model, placement);
  Result result{placement.backend->description(), outlook.memory_bytes_per_s, outlook.disk_bytes_per_s};
  const std::vector<Token> tokens = choose_tokens(flags, checkpoint, model, workload.tokens_needed());
  auto engine = std::make_unique<Engine>(checkpoint, model, std::move(placement));
  const bool resident = engine->load_all_experts();
  if (workload.prompt > 0) {
    result.prefill = time_prefill(*engine, workload, tokens, resident);
  }
  if (workload.generate > 0) {
    if (!resident && workload.prompt > 0) {  // a cache that has just seen these very tokens would flatter the decode
      engine.reset();
      engine = std::make_unique<Engine>(checkpoint, model, place_for_text(model, options, longest, 0));
    }
    result.decode =
        time_decode(*engine, workload, tokens, resident, flags.trace ? trace_writer(*flags.trace, model) : nullptr);
  }
  result.context_bytes = engine->context_bytes();
  return result;
}

Json report(const Model& model, const Workload& workload, const Result& result) {
  const ModelSize size = model.size();
  const auto rate = [](double count, double seconds) { return count > 0 ? Json(count / seconds) : Json(); };
  const double steps = workload.generate;
  const double step_bytes = decode_step_bytes(model, workload);
  const double limit_s = std::max(
      steps * step_bytes / result.memory_bytes_per_s,
      (result.decode.experts.disk_bytes - result.decode.experts.wasted_bytes) / result.disk_bytes_per_s.value_or(1e30));
  return {{"prefill_tokens_per_s", rate(workload.prompt, result.prefill.prefill_s)},
          {"decode_tokens_per_s", rate(steps * workload.streams, result.decode.decode_s)},
          {"device", result.device},
          {"bytes_per_token", static_cast<uint64_t>(step_bytes / workload.streams)},
          {"bandwidth_bytes_per_s", rate(steps * step_bytes, result.decode.decode_s)},
          {"memory_bytes_per_s", result.memory_bytes_per_s},
          {"disk_bytes_per_s", result.disk_bytes_per_s ? Json(*result.disk_bytes_per_s) : Json()},
          {"limit_tokens_per_s", rate(steps * workload.streams, limit_s)},
          {"share_of_limit", rate(limit_s, result.decode.decode_s)},
          {"dense_bytes", size.dense_bytes},
          {"expert_bytes", size.expert_bytes},
          {"experts", size.experts},
          {"context_bytes", result.context_bytes},
          {"peak_memory_bytes", peak_resident_bytes()},
          {"prefill", workload.prompt > 0 ? result.prefill.to_json() : Json()},
          {"decode", workload.generate > 0 ? result.decode.to_json() : Json()}};
}

void bench(const BenchFlags& flags) {
  const Checkpoint checkpoint(resolve_model(flags.load.model));
  const Model model = describe_model(checkpoint);
  const Workload workload{flags.prompt.value_or(512), flags.generate.value_or(128), flags.depth.value_or(0),
                          flags.batch.value_or(1)};
  const Result result = measure(flags, checkpoint, model, workload);
  const Json figures = report(model, workload, result);
  if (flags.load.json) {
    return print_json(figures);
  }
  const auto figure = [&](const char* name) { return figures[name].get<double>(); };
  fmt::print("device   {}\n", result.device);
  if (workload.prompt > 0) {
    fmt::print("prefill  {:.1f} tokens/s\n         {}\n", figure("prefill_tokens_per_s"), result.prefill.breakdown());
  }
  if (workload.generate > 0) {
    fmt::print("decode   {:.2f} tokens/s, {:.1f} GB/s, {:.0f}% of the limit of {:.2f}\n         {}\n",
               figure("decode_tokens_per_s"), figure("bandwidth_bytes_per_s") / 1e9, 100 * figure("share_of_limit"),
               figure("limit_tokens_per_s"), result.decode.breakdown());
  }
  fmt::print("memory   {} at its peak\n", format_size(peak_resident_bytes()));
}

}  // namespace

void add_bench_command(Command& program) {
  Command command = program.subcommand("bench", "Measure prefill and decode speed against the hardware's limit");
  auto& flags = command.state<BenchFlags>();
  add_load_flags(command, flags.load);
  command.group("Workload");
  command.option("--prompt", flags.prompt, 0, 1 << 24, "Tokens to prefill (default: 512)");
  command.option("--generate", flags.generate, 0, 1 << 24, "Tokens to decode (default: 128)");
  command.option("--depth", flags.depth, 0, 1 << 24, "Tokens in the context before either starts (default: 0)");
  command.option("--batch", flags.batch, 1, 256, "Streams that decode together (default: 1)");
  command.option("--text", flags.text, "Feed this file's tokens in place of random ones");
  command.option("--trace", flags.trace, "Write the decode's routing to this file");
  command.action([&flags] { bench(flags); });
}

}  // namespace sluice
