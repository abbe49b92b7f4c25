#include "app/load_flags.h"

#include "hub/settings.h"
#include "model/model.h"

namespace sluice {

Model describe_model(const Checkpoint& checkpoint, const LoadFlags& flags) {
  Model model = describe_model(checkpoint);
  model.page_type = flags.has_8_bit_pages ? PageType::int8 : PageType::f16;
  return model;
}

void add_load_flags(Command& command, LoadFlags& flags) {
  command.argument("MODEL", flags.model, "A GGUF file, a Hugging Face folder, or org/repo[:Q4_K_M] to download");
  add_load_options(command, flags);
}

void add_load_options(Command& command, LoadFlags& flags) {
  LoadOptions& options = flags.options;
  command.flag("--json", flags.json, "Print one JSON value");
  command.group("Loading");
  add_memory_option(command, options);
  command.size_option("--gpu-memory", options.gpu_memory_bytes,
                      "The same on the GPU (default: what is free, less a margin)");
  command.option("--device", options.device, "auto, cpu or cuda[:N] (default: a GPU for all that it can hold)");
  command.choice(
      "--misses", {"auto", "cpu", "gpu"}, [&options](int index) { options.misses = Misses{index}; },
      "Who computes the experts that the GPU lacks: cpu, gpu, or auto for both (the default)");
  command.choice(
      "--gpu-timers", {"off", "phases", "kernels"}, [&options](int index) { options.gpu_timers = Timing{index}; },
      "What is timed on the GPU: off, phases (the default), or kernels, each by its name");
  add_threads_option(command, options);
  command.option("--context", options.context, 2, 1 << 24,
                 "The most tokens in a conversation (default: the model's, as far as memory allows)");
  command.choice(
      "--attention-memory", {"f16", "8bit"}, [&flags](int index) { flags.has_8_bit_pages = index == 1; },
      "How keys and values are stored: f16 (the default), or 8bit, which takes half and loses a little");
  command.option("--chunk", options.chunk, 1, 1 << 14, "Prefill tokens at a time (default: up to 2048)");
  add_isa_option(command, options);
  command.group("Options");
  command.footer(hub::environment_help);
}

void add_memory_option(Command& command, LoadOptions& options) {
  command.size_option("--memory", options.memory_bytes,
                      "The most memory that the whole process takes (default: nine tenths of what is free)");
}

void add_threads_option(Command& command, LoadOptions& options) {
  command.option("--threads", options.threads, 1, 512, "CPU threads (default: one for each usable physical core)");
}

void add_isa_option(Command& command, LoadOptions& options) {
  command.option("--isa", options.isa, "avx512, avx2, neon or scalar (default: the best that this processor has)");
}

}  // namespace sluice
