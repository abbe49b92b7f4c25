// A device that runs the model's operations: the one seam between models and hardware.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "backend/label.h"
#include "backend/operations.h"
#include "backend/step.h"
#include "base/function_ref.h"
#include "base/phases.h"

namespace sluice {

class LatentOperations;
class RecurrentOperations;

// A back end's memory, aligned to 256 bytes. It must not outlive its back end.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual std::byte* data() const = 0;
  // What lies from `offset` on is no longer needed. In host memory, it stops being resident.
  virtual void release_from(uint64_t /*offset*/) {}
};

// Fills `out` with a matrix's stored bytes from `offset` on.
using ReadBytes = FunctionRef<void(uint64_t offset, std::span<std::byte> out)>;

// Operations run in the order of their calls, but may return before they finish; `download` waits for them.
// One thread at a time uses a back end.
class Backend {
 public:
  virtual ~Backend() = default;

  // For people: "AMD EPYC, 2 threads, avx2".
  virtual std::string description() const = 0;
  // Whether the host can use this back end's pointers.
  virtual bool in_host_memory() const = 0;
  // Times a plain read of memory: the limit of a decode step. Uses at most `bytes` while it does.
  virtual double measure_bytes_per_s(uint64_t bytes) = 0;

  // In host memory, a part of a buffer counts as resident only once it is written.
  virtual std::unique_ptr<Buffer> allocate(uint64_t bytes, const Label& label) = 0;
  virtual void upload(void* to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const void* from) = 0;
  // Takes in weights, which stay for the life of the back end.
  virtual Matrix place(const MatrixShape& shape, ReadBytes read) = 0;

  // What `reserve` takes.
  virtual uint64_t scratch_bytes(const StepLimits& limits) const = 0;
  // Replaces the scratch memory and forgets every recorded step. Comes before any operation.
  virtual void reserve(const StepLimits& limits) = 0;

  // Makes `step` the current one and runs the operations that `issue` calls. Between two calls of `reserve`, those
  // must depend on nothing but the step's routine and its numbers of tokens, sequences and output rows, since a back
  // end may replay a recording of them instead. Operations that do not mention the step may also be called outside
  // `run`.
  virtual void run(const Step& step, FunctionRef<void()> issue) = 0;

  virtual void embed(const Embed& op) = 0;
  virtual void gather_outputs(const GatherOutputs& op) = 0;
  virtual void project(const Project& op) = 0;
  virtual void blend(const Blend& op) = 0;
  virtual void attend(const Attend& op) = 0;
  virtual void gated_mlp(const GatedMlp& op) = 0;
  virtual void route(const Route& op) = 0;
  virtual void mix_experts(const MixExperts& op) = 0;
  // The operations of the other token mixers.
  virtual RecurrentOperations& recurrent() = 0;
  virtual LatentOperations& latent() = 0;

  // Waits for every operation so far.
  virtual void finish() {}

  // Charges the operations that follow to `phase`. A `run` ends in Phase::other.
  virtual void enter(Phase phase) = 0;
  // The times of all that has finished since the last call. It never waits. That of Phase::other means nothing.
  virtual PhaseTimes take_times() = 0;
};

}  // namespace sluice
