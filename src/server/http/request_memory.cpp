#include "server/http/request_memory.h"

#include <algorithm>

#include "server/api_error.h"
#include "server/http/json_body.h"
#include "server/http/request_head.h"

namespace sluice::server {
namespace {

// The read buffer, the parsed head, a small body, and as much of its stack as a thread touches.
constexpr uint64_t connection_bytes = 2 * head_limit_bytes + small_body_bytes + 32 * kib;
constexpr uint64_t small_work_bytes = 4 * mib;

// Two, so that one can arrive while the other is worked on.
uint64_t bodies_bytes(uint64_t body_limit_bytes) { return 2 * body_limit_bytes; }

uint64_t value_limit(uint64_t body_limit_bytes) { return std::max(body_limit_bytes / 8, small_body_bytes); }

// Text costs most while it is tokenized, and a value in its copies on the way into a template.
uint64_t work_bytes(uint64_t body_bytes, uint64_t values) {
  return 256 * kib + std::max(50 * body_bytes, 400 * values);
}

uint64_t large_work_bytes(uint64_t body_limit_bytes) {
  return work_bytes(body_limit_bytes, value_limit(body_limit_bytes));
}

}  // namespace

uint64_t RequestMemory::total_bytes(uint64_t body_limit_bytes, int connections) {
  return connections * connection_bytes + bodies_bytes(body_limit_bytes) + small_work_bytes +
         large_work_bytes(body_limit_bytes);
}

RequestMemory::RequestMemory(uint64_t body_limit_bytes)
    : value_limit_(value_limit(body_limit_bytes)),
      bodies_(bodies_bytes(body_limit_bytes)),
      small_work_(small_work_bytes),
      large_work_(large_work_bytes(body_limit_bytes)) {}

MemoryGate::Share RequestMemory::for_body(uint64_t bytes) { return {bodies_, bytes}; }

MemoryGate::Share RequestMemory::for_work(std::string_view body) {
  const uint64_t values = count_json_values(body);
  if (values > value_limit_) {
    fail_request(Fault::body_too_large,
                 "The body holds more than the limit of {} JSON values. Send fewer, or raise --max-body.",
                 value_limit_);
  }
  const uint64_t bytes = work_bytes(body.size(), values);
  return {bytes <= work_bytes(small_body_bytes, 0) ? small_work_ : large_work_, bytes};
}

}  // namespace sluice::server
