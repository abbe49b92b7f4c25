// A thread with a stack of a chosen size, which std::jthread cannot have.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <functional>

namespace sluice::server {

class Thread {
 public:
  // `work` must not throw. Fails with Fault::unavailable where the system has no thread to give.
  Thread(uint64_t stack_bytes, std::function<void()> work);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread();  // joins

 private:
  std::function<void()> work_;
  pthread_t handle_{};
};

}  // namespace sluice::server
