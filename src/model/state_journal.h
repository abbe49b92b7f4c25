// Lets recurrent state go back to a token within the last step. State is updated in place and cannot be wound back, so
// a step that verifies drafts starts from a copy, and keeps the inputs of each operation that updates it. Running those
// again, for the tokens that were accepted, reads none of the model's matrices.
#pragma once

#include <vector>

#include "backend/latent_operations.h"
#include "backend/recurrent_operations.h"
#include "model/pass.h"

namespace sluice {

class StateJournal {
 public:
  // What `take_lasting_rows` takes of it.
  static constexpr uint64_t bytes_for(int width) { return Pass::rows_bytes(most_verified_tokens, width); }

  // Starts afresh, in Needs::journal_bytes of the back end's memory.
  void open(std::byte* memory);
  // Where they lie does not depend on the step, so the journal also holds for one that a back end replays.
  float* take(int width);

  void note(const Convolve& op) { convolutions_.push_back(op); }
  void note(const Scan& op) { scans_.push_back(op); }
  void note(const StoreLatents& op) { poolings_.push_back(op); }

  // Issues them all again for the first rows alone, which are the one sequence of the current step.
  void replay(Backend& backend, int rows) const;

 private:
  std::byte* free_ = nullptr;
  std::vector<Convolve> convolutions_;
  std::vector<Scan> scans_;
  std::vector<StoreLatents> poolings_;
};

// For the inputs of an operation that updates state. They outlive the block if the step has a journal.
inline Rows take_lasting_rows(Pass& pass, int width) {
  return pass.journal != nullptr ? Rows{pass.journal->take(width), pass.residual.count, width} : pass.take_rows(width);
}

template <class Operation>
void note_in_journal(const Pass& pass, const Operation& op) {
  if (pass.journal != nullptr) {
    pass.journal->note(op);
  }
}

}  // namespace sluice
