#include "text/jinja/budget.h"

#include "text/jinja/fault.h"

namespace sluice::jinja {

void Budget::out_of_steps() const { fail<LimitExceeded>("it runs past the limit of {} steps", limits_.steps); }

void Budget::out_of_memory() const {
  fail<LimitExceeded>("its values and output pass the limit of {} MiB", limits_.memory_bytes >> 20);
}

void Budget::too_deep() { fail<LimitExceeded>("it recurses past the limit of {} levels", evaluation_depth_limit); }

}  // namespace sluice::jinja
