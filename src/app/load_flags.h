// The arguments that every command which loads a model shares.
#pragma once

#include <string>

#include "app/command.h"
#include "engine/load_options.h"

namespace sluice {

struct LoadFlags {
  std::string model;
  LoadOptions options;
  bool has_8_bit_pages = false;
  bool json = false;
};

class Checkpoint;
struct Model;

// With what the flags say of its attention memory.
Model describe_model(const Checkpoint& checkpoint, const LoadFlags& flags);

// Declares MODEL, so it comes before a command's other arguments.
void add_load_flags(Command& command, LoadFlags& flags);
// All of that but MODEL.
void add_load_options(Command& command, LoadFlags& flags);

// Those of them that an encoder takes too.
void add_memory_option(Command& command, LoadOptions& options);
void add_threads_option(Command& command, LoadOptions& options);
void add_isa_option(Command& command, LoadOptions& options);

}  // namespace sluice
