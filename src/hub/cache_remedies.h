// What the user is told to do when the cache cannot be written.
#pragma once

#include "base/output_file.h"

namespace sluice::hub {

inline constexpr WriteRemedies cache_remedies{
    .too_small = "Make room, or set HF_HUB_CACHE to a folder on a larger disk.",
    .filled_up = "Make room, then run the command again: the download resumes.",
    .refused = "Check its permissions, or set HF_HUB_CACHE to a folder that you may write to."};

}  // namespace sluice::hub
