#include "engine/prefix_key.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sluice {

PrefixKey PrefixKey::then(std::span<const int32_t> page) const {
  XXH3_state_t state;
  XXH3_128bits_reset(&state);
  XXH3_128bits_update(&state, this, sizeof(*this));
  XXH3_128bits_update(&state, page.data(), page.size_bytes());
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.high64, hash.low64};
}

std::string digits_of(const PrefixKey& key) { return fmt::format("{:016x}{:016x}", key.high, key.low); }

}  // namespace sluice
