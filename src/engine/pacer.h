// How many prompt tokens the next step takes. Long steps make the most of each expert that is read; short ones keep
// streams flowing and let new requests in. It learns what a token costs from the steps so far.
#pragma once

#include "engine/job.h"

namespace sluice {

class Pacer {
 public:
  // 0 while the streams are owed steps of their own.
  int prefill_tokens(int most, bool has_streams) const;
  // That many jobs were in their prefill during the step, and that many in their answer.
  void record(const StepReport& step, int prompts, int streams);

 private:
  // From the last step that had enough of a prompt to tell.
  double token_s_ = 0;  // compute for each token
  double pass_s_ = 0;   // the disk's time, which a step of any length costs

  double owed_s_ = 0;
};

}  // namespace sluice
